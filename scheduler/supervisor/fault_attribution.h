#ifndef INFERRY_SCHEDULER_SUPERVISOR_FAULT_ATTRIBUTION_H_
#define INFERRY_SCHEDULER_SUPERVISOR_FAULT_ATTRIBUTION_H_

#include <vector>

#include "absl/status/status.h"
#include "scheduler/api/request.h"

namespace inferry {

// How a worker came to its end.
struct Loss {
  enum class Kind {
    kKilled,   // With SIGKILL: by an operator, or by the kernel for want of memory.
    kCrashed,  // Or exited, reported a device error, or sent what cannot be true.
    kHung,
  };
  Kind kind;
  absl::Status reason;

  // Its weight against the request or model at hand. A kill is often unrelated, so it counts half.
  int fault_score() const { return kind == Kind::kKilled ? 1 : kCrashScore; }

  static constexpr int kCrashScore = 2;
  // A request or a model with this score is taken for the cause.
  static constexpr int kScoreToGiveUp = 3 * kCrashScore;
};

// Why something that has cost so many workers is given up.
absl::Status Verdict(int workers_lost, const Loss& last);

// Counts a loss against the batch that was running. Its requests are split into two groups that
// will run apart, so that one which kills workers ends up alone. Only a lone request is given up,
// and is then moved from the batch to the result.
std::vector<Refusal> AttributeFault(Batch& batch, int device, const Loss& loss);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_SUPERVISOR_FAULT_ATTRIBUTION_H_
