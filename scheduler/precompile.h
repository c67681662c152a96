#ifndef INFERRY_SCHEDULER_PRECOMPILE_H_
#define INFERRY_SCHEDULER_PRECOMPILE_H_

#include "absl/status/statusor.h"
#include "engine/core/signature.h"
#include "scheduler/discovery.h"
#include "scheduler/hosted_model.h"

namespace inferry {

// Loads a model once in a short-lived worker of low priority. That fills the program cache, so
// serving workers never stall on a compiler or hold its memory, and a file that crashes the engine
// takes no serving worker with it. Gives CANCELLED once `cancel_fd` is readable.
// The external files that the worker asks for are copied into `model`.
absl::StatusOr<Signature> Precompile(HostedModel& model, const DeviceSpec& device,
                                     const WorkerOptions& options, int cancel_fd);

// For after a crash in loading: PoCL aborts on a file of its own cache that a power cut has
// damaged.
void DiscardDriverCache(const WorkerOptions& options);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_PRECOMPILE_H_
