#ifndef INFERRY_SCHEDULER_BATCHING_COLLATE_H_
#define INFERRY_SCHEDULER_BATCHING_COLLATE_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/signature.h"
#include "protos/worker.pb.h"
#include "scheduler/api/request.h"
#include "scheduler/ipc/shared_memory.h"
#include "scheduler/policy/batch_queue.h"

namespace inferry {

// The layout of a batch's requests in a slot. Items computed at the same shape form a part.
struct Collation {
  struct PartPosition {
    size_t part;
    int64_t first_item;
    // The part whose shape is the request's own extents. If it differs from `part`, it may have no
    // items, and only lets the worker validate that shape and report its output shapes.
    size_t own_part;
  };

  std::vector<BatchShape> parts;
  std::vector<PartPosition> seats;  // By request.
  double padding_ratio = 0;         // The fraction of the input bytes that is padding.
};

Collation Arrange(const Signature& signature, const QueueOptions& options, const Batch& batch);

// Copies a batch's inputs into a slot, padded with zeros, and returns the worker's command.
absl::StatusOr<worker::RunBatch> Collate(const Signature& signature, const Batch& batch,
                                         const Collation& collation, SharedMemory& slot);

// Splits the outputs in a slot into one cropped response per request, in order. Fails if the
// worker's result does not fit the model or the slot. Reported times are clamped to `elapsed`.
absl::StatusOr<std::vector<Response>> Split(const Signature& signature, const Batch& batch,
                                            const Collation& collation,
                                            const worker::BatchResult& result, Duration elapsed,
                                            SharedMemory& slot);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_BATCHING_COLLATE_H_
