#ifndef INFERRY_SCHEDULER_API_REQUEST_H_
#define INFERRY_SCHEDULER_API_REQUEST_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "engine/tensor/batch_layout.h"
#include "engine/tensor/byte_spans.h"
#include "engine/tensor/signature.h"
#include "scheduler/api/clock.h"

namespace inferry {

// One request's results. Points into a slot, so it is valid only during the callback.
struct Response {
  struct Output {
    Shape shape;  // With the request's items stacked.
    // The tensor as computed. The answer is its leading `shape` elements along each axis.
    Shape padded_shape;
    absl::Span<const std::byte> padded_bytes;

    void AppendTo(std::string& bytes) const;
  };
  std::vector<Output> outputs;  // In the signature's order.
  absl::string_view device;
  int64_t batch_id = 0;  // Sequence number on the device.
  int64_t batch_items = 0;
  Duration queued{};
  Timings timings;  // Of the whole batch, as is worker_ns.
  int64_t worker_ns = 0;
};

// A request's priority and time limits.
struct Urgency {
  uint64_t priority = 0;        // 1 is the most urgent; 0 means the model's default.
  TimePoint deadline = kNever;  // For the answer.
  TimePoint start_by = kNever;  // For leaving the queue.

  bool is_timed() const { return deadline != kNever || start_by != kNever; }
};

// Set by a caller who no longer wants the answer.
using CancelFlag = std::shared_ptr<std::atomic<bool>>;

// Fault attribution state: the worker losses that a request was involved in.
struct FaultHistory {
  std::vector<int> devices;  // One for each worker that was lost while running it.
  int fault_score = 0;
  uint64_t group = 0;  // Only requests of the same group share a batch.
};

struct Request {
  BatchShape shape;
  // In the signature's order. Must stay valid until `done`, so that a batch can be retried.
  std::vector<ByteSpans> inputs;
  // Called exactly once, on any thread. It must not block.
  std::function<void(const absl::StatusOr<Response>&)> done;
  Urgency urgency;
  CancelFlag cancelled;    // May be null.
  int64_t held_bytes = 0;  // Memory held while it waits, if more than its inputs.
  // A later part of a request that was accepted. Neither a full queue nor a shutdown refuses it.
  bool is_admitted = false;

  // The scheduler fills in the rest.
  std::vector<Shape> extents;  // Input shapes after rounding up to pad_multiple.
  int64_t work = 0;            // Input bytes at `extents`; the cost model's unit.
  TimePoint arrived;
  bool run_alone = false;
  int64_t wanted_bytes = 0;  // What a worker has said that its batch adds to the memory in use.
  FaultHistory fault_history;

  // The target finish time: a little before the deadline, to leave time to send the answer.
  TimePoint aim() const {
    return urgency.deadline == kNever ? kNever
                                      : urgency.deadline - (urgency.deadline - arrived) / 20;
  }
  bool MayShareBatchWith(const Request& other) const {
    return !run_alone && !other.run_alone && urgency.priority == other.urgency.priority &&
           fault_history.group == other.fault_history.group;
  }
};

// A request to be failed later, once no lock is held.
struct Refusal {
  std::unique_ptr<Request> request;
  absl::Status reason;
};

// Requests for one model.
struct Batch {
  int model = 0;
  std::vector<std::unique_ptr<Request>> requests;
  int64_t items = 0;
  int64_t work = 0;
  TimePoint formed;
  // True for a timing probe: one synthetic request with zero-filled inputs.
  bool is_probe = false;
  bool yields = false;     // It may be long, so it pauses between steps for a batch that overtakes.
  bool overtakes = false;  // It runs in such a pause of the batch before it, if that still runs.

  int64_t wanted_bytes() const {
    int64_t most = 0;
    for (const auto& request : requests) most = std::max(most, request->wanted_bytes);
    return most;
  }

  void Fail(const absl::Status& status) {
    for (const auto& request : requests) request->done(status);
    requests.clear();
  }
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_API_REQUEST_H_
