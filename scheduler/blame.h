#ifndef INFERRY_SCHEDULER_BLAME_H_
#define INFERRY_SCHEDULER_BLAME_H_

#include <vector>

#include "absl/status/status.h"
#include "scheduler/request.h"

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

  // How much it counts against what the worker was doing. A kill often has nothing to do with that.
  int guilt() const { return kind == Kind::kKilled ? 1 : kFaultGuilt; }

  static constexpr int kFaultGuilt = 2;
  // A request or a model with this much is taken for the cause.
  static constexpr int kGuiltToConvict = 3 * kFaultGuilt;
};

// Why something that has cost so many workers is given up.
absl::Status Verdict(int workers_lost, const Loss& last);

// Counts a loss against the batch that was running. Its requests are split into two groups that
// will run apart, so that one which kills workers ends up alone. Only there can it be convicted; it
// is then moved from the batch to the result.
std::vector<Refusal> Blame(Batch& batch, int device, const Loss& loss);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_BLAME_H_
