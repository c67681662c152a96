#ifndef INFERRY_SCHEDULER_API_REQUEST_H_
#define INFERRY_SCHEDULER_API_REQUEST_H_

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

// A request's share of a batch. It points into a slot, and is valid only during the callback.
struct Response {
  struct Output {
    Shape shape;  // With the request's items stacked.
    // What was computed. The answer is cropped from the start of each axis.
    Shape padded_shape;
    absl::Span<const std::byte> padded_bytes;

    void AppendTo(std::string& bytes) const;
  };
  std::vector<Output> outputs;  // In the signature's order.
  absl::string_view device;
  int64_t batch_id = 0;  // Counts the device's batches.
  int64_t batch_items = 0;
  Duration queued{};
  Timings timings;  // Of the whole batch, like the next.
  int64_t worker_ns = 0;
};

// What a caller asks of a request's timing.
struct Urgency {
  uint64_t priority = 0;        // 1 is the most urgent; 0 stands for the model's default.
  TimePoint deadline = kNever;  // For the answer.
  TimePoint start_by = kNever;  // For leaving the queue.

  bool is_timed() const { return deadline != kNever || start_by != kNever; }
};

// Set by a caller who no longer wants the answer.
using CancelFlag = std::shared_ptr<std::atomic<bool>>;

// A request's part in the loss of workers.
struct Suspicion {
  std::vector<int> devices;  // One for each worker that was lost while running it.
  int fault_score = 0;
  uint64_t group = 0;  // It shares a batch only with requests of the same.
};

struct Request {
  BatchShape shape;
  // In the signature's order. They must stay valid until `done`, so that a batch can run again.
  std::vector<ByteSpans> inputs;
  // Called exactly once, on any thread. It must not block.
  std::function<void(const absl::StatusOr<Response>&)> done;
  Urgency urgency;
  CancelFlag cancelled;    // May be null.
  int64_t held_bytes = 0;  // The memory that it keeps while it waits, if more than its inputs.

  // The scheduler's own.
  std::vector<Shape> extents;  // The shapes that its items are computed at when alone.
  int64_t work = 0;            // The bytes of its inputs at those, which its cost follows.
  TimePoint arrived;
  bool run_alone = false;
  Suspicion suspicion;

  // When it should be done. That is short of the deadline, as the answer has a way to go.
  TimePoint aim() const {
    return urgency.deadline == kNever ? kNever
                                      : urgency.deadline - (urgency.deadline - arrived) / 20;
  }
  bool MayShareBatchWith(const Request& other) const {
    return !run_alone && !other.run_alone && urgency.priority == other.urgency.priority &&
           suspicion.group == other.suspicion.group;
  }
};

// A request that is to fail. It is kept until no lock is held.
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

  void Fail(const absl::Status& status) {
    for (const auto& request : requests) request->done(status);
    requests.clear();
  }
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_API_REQUEST_H_
