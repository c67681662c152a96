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

// Where a batch's requests lie in a slot. Items that are computed at one shape form a part.
struct Collation {
  struct Seat {
    size_t part;
    int64_t first_item;
    // The part with the request's own extents. If that is another, it has no items, and serves to
    // check them and to learn the outputs' shapes for them.
    size_t own_part;
  };

  std::vector<BatchShape> parts;
  std::vector<Seat> seats;   // By request.
  double padding_ratio = 0;  // The share of the inputs' bytes that no request sent.
};

Collation Arrange(const Signature& signature, const QueueOptions& options, const Batch& batch);

// Copies a batch's inputs into a slot, with zeros around them, and describes them for the worker.
absl::StatusOr<worker::RunBatch> Collate(const Signature& signature, const Batch& batch,
                                         const Collation& collation, SharedMemory& slot);

// Splits the outputs in a slot among the batch's requests, in their order, and crops them. Fails if
// the worker's description does not suit the model or the slot. No time that it reports is believed
// beyond `elapsed`.
absl::StatusOr<std::vector<Response>> Split(const Signature& signature, const Batch& batch,
                                            const Collation& collation,
                                            const worker::BatchResult& result, Duration elapsed,
                                            SharedMemory& slot);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_BATCHING_COLLATE_H_
