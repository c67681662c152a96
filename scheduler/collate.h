#ifndef INFERRY_SCHEDULER_COLLATE_H_
#define INFERRY_SCHEDULER_COLLATE_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/core/signature.h"
#include "protos/worker.pb.h"
#include "scheduler/ipc/shared_memory.h"
#include "scheduler/request.h"

namespace inferry {

// Copies a batch's inputs into a slot, and describes them for the worker.
absl::StatusOr<worker::RunBatch> Collate(const Signature& signature, const Batch& batch,
                                         SharedMemory& slot);

// Splits the outputs in a slot among the batch's requests, in their order. Fails if the worker's
// description does not suit the model.
absl::StatusOr<std::vector<Response>> Split(const Signature& signature, const Batch& batch,
                                            const worker::BatchResult& result, SharedMemory& slot);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_COLLATE_H_
