#ifndef INFERRY_SCHEDULER_POLICY_ARRIVAL_GAPS_H_
#define INFERRY_SCHEDULER_POLICY_ARRIVAL_GAPS_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "scheduler/api/clock.h"

namespace inferry {

// The latest gaps between one model's requests, which tell whether another is worth waiting for.
class ArrivalGaps {
 public:
  void Add(TimePoint arrival);

  // Until when `waiting` requests should wait for one more, which `saving` of time would be spared
  // by joining them. That is the wait that would have saved the most over the latest gaps, counting
  // what it costs each who waits; it has passed already if none would have.
  TimePoint WaitUntil(Duration saving, int64_t waiting) const;

 private:
  std::array<Duration, 16> gaps_{};
  size_t arrivals_ = 0;
  TimePoint last_arrival_;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_POLICY_ARRIVAL_GAPS_H_
