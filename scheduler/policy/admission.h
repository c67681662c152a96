#ifndef INFERRY_SCHEDULER_POLICY_ADMISSION_H_
#define INFERRY_SCHEDULER_POLICY_ADMISSION_H_

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "scheduler/api/request.h"
#include "scheduler/policy/batch_queue.h"
#include "scheduler/policy/placement.h"

namespace inferry {

// Refuses one model's requests as soon as they cannot be on time, and senses overload.
//
// It gives a request the benefit of the doubt while few are shed. Under overload that would leave
// each just time enough to run alone, so it then keeps some of that time in hand.
class Admission {
 public:
  // For a prepared request that has just arrived, if it is timed and if it is not.
  absl::Status Check(const Request& request, const BatchQueue& queue, absl::Span<const Lane> lanes);
  void NoteUntimed() { is_tight_ = false; }

  // Call it for each request that is accepted, and each that fails for want of capacity.
  enum class Fate { kAccepted, kTooLate, kNoRoom };
  void Count(Fate fate, TimePoint now);

  // Whether throughput matters more than latency: requests are shed, or are not far from it.
  bool is_pressed() const { return is_overloaded() || is_tight_; }
  // Whether serving this request on any device, however slow, may save another from being shed.
  bool IsInTheWay(const Request& request) const;

 private:
  bool is_overloaded() const { return shed_share_ > 0.02; }

  double shed_share_ = 0;
  bool is_tight_ = false;  // The latest request had to use much of its spare time.
  TimePoint last_shed_;
  Fate last_fate_ = Fate::kAccepted;
};

// The least time that one model's requests have lately had for waiting. Batches that they could not
// pass are kept short enough, or a flood would leave them no chance.
class Haste {
 public:
  void Add(const Request& request, Duration slack);

  // For a batch of another model, or with `priority` of the same one.
  Duration LongestBatch(std::optional<uint64_t> priority, TimePoint now) const;

 private:
  Duration slack_{};
  uint64_t priority_ = 0;
  TimePoint forget_at_;
};

// The last moment at which some lane could start the request in time.
TimePoint LatestStart(const Request& request, absl::Span<const Lane> lanes);

// Why a waiting request is of no more use, if it is not.
absl::Status CheckStillWanted(const Request& request, absl::Span<const Lane> lanes, TimePoint now);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_POLICY_ADMISSION_H_
