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

// Refuses one model's requests as soon as they cannot be on time, and detects overload.
//
// While few requests are shed, a request may spend all its slack waiting. Under overload that would
// leave each one only enough time to run alone, so part of the slack is then held in reserve.
class Admission {
 public:
  // Call Check for a new, prepared request that has a time limit, and NoteUntimed for any other.
  absl::Status Check(const Request& request, const BatchQueue& queue, absl::Span<const Lane> lanes);
  void NoteUntimed() { is_tight_ = false; }

  // Call Count for each request that is accepted, or that fails for lack of capacity.
  enum class Fate { kAccepted, kTooLate, kNoRoom };
  void Count(Fate fate, TimePoint now);

  // Whether throughput matters more than latency: requests are being shed, or nearly so.
  bool is_under_pressure() const { return is_overloaded() || is_tight_; }
  // Whether serving this request on any device, however slow, may save another from being shed.
  bool IsInTheWay(const Request& request) const;

 private:
  bool is_overloaded() const { return shed_share_ > 0.02; }

  double shed_share_ = 0;
  bool is_tight_ = false;  // The latest request needed much of its slack.
  TimePoint last_shed_;
  Fate last_fate_ = Fate::kAccepted;
};

// Tracks the smallest slack among one model's recent requests. It caps the duration of batches that
// they cannot overtake, since a flood of long batches would make them all late.
class RecentSlack {
 public:
  void Add(const Request& request, Duration slack);

  // The cap for a batch of this model at `priority`, or of another model if nullopt.
  Duration LongestBatch(std::optional<uint64_t> priority, TimePoint now) const;

 private:
  Duration slack_{};
  uint64_t priority_ = 0;
  TimePoint forget_at_;
};

// The last moment at which some lane could start the request in time.
TimePoint LatestStart(const Request& request, absl::Span<const Lane> lanes);

// Returns an error if a waiting request is too late or was cancelled.
absl::Status CheckStillWanted(const Request& request, absl::Span<const Lane> lanes, TimePoint now);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_POLICY_ADMISSION_H_
