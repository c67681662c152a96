#ifndef INFERRY_SCHEDULER_SUPERVISOR_FAULT_ATTRIBUTION_H_
#define INFERRY_SCHEDULER_SUPERVISOR_FAULT_ATTRIBUTION_H_

#include <vector>

#include "absl/status/status.h"
#include "scheduler/api/request.h"

namespace inferry {

// How a worker was lost.
struct WorkerLoss {
  enum class Kind {
    kKilled,   // By SIGKILL, from an operator or the OOM killer.
    kCrashed,  // Or exited, reported a device error, or sent an invalid reply.
    kHung,
  };
  Kind kind;
  absl::Status reason;

  // Charged to the running request or model. A kill is often unrelated, so it counts half.
  int fault_score() const { return kind == Kind::kKilled ? 1 : kCrashScore; }

  static constexpr int kCrashScore = 2;
  // A request or model that reaches this score is treated as the cause.
  static constexpr int kScoreToGiveUp = 3 * kCrashScore;
};

// The error for a request or model that is given up after `workers_lost` losses.
absl::Status GiveUpError(int workers_lost, const WorkerLoss& last);

// Charges a loss to the batch that was running. Its requests are bisected into two groups that run
// separately, so that one which kills workers ends up alone. Only a request that ran alone is given
// up; it is moved from the batch to the result.
std::vector<Refusal> AttributeFault(Batch& batch, int device, const WorkerLoss& loss);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_SUPERVISOR_FAULT_ATTRIBUTION_H_
