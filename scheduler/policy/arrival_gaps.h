#ifndef INFERRY_SCHEDULER_POLICY_ARRIVAL_GAPS_H_
#define INFERRY_SCHEDULER_POLICY_ARRIVAL_GAPS_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "scheduler/api/clock.h"

namespace inferry {

// Recent gaps between one model's requests. They predict whether waiting for another pays off.
class ArrivalGaps {
 public:
  void Add(TimePoint arrival);

  // Returns until when `waiting` requests should wait for one more, which saves `saving` by joining
  // them. Picks the wait with the best net gain over the recent gaps, counting the delay to each
  // waiting request. Returns a past time if no wait would have gained.
  TimePoint WaitUntil(Duration saving, int64_t waiting) const;

 private:
  std::array<Duration, 16> gaps_{};
  size_t arrivals_ = 0;
  TimePoint last_arrival_;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_POLICY_ARRIVAL_GAPS_H_
