#ifndef INFERRY_SCHEDULER_REQUEST_H_
#define INFERRY_SCHEDULER_REQUEST_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "engine/core/batch_layout.h"
#include "engine/core/signature.h"

namespace inferry {

using Clock = std::chrono::steady_clock;
using TimePoint = Clock::time_point;
using Duration = std::chrono::nanoseconds;

// A request's share of a batch. It points into a slot, and is valid only during the callback.
struct Response {
  struct Output {
    Shape shape;  // With the request's items stacked.
    // What was computed. The answer is its first corner.
    Shape padded_shape;
    absl::Span<const std::byte> padded_bytes;

    void AppendTo(std::string& bytes) const;
  };
  std::vector<Output> outputs;  // In the signature's order.
  absl::string_view device;
  int64_t batch_items = 0;
  Duration queued{};
  Timings timings;  // Of the whole batch, like the next.
  int64_t worker_ns = 0;
};

struct Request {
  BatchShape shape;
  // In the signature's order. They must stay valid until `done`, so that a batch can run again.
  std::vector<absl::Span<const std::byte>> inputs;
  // Called exactly once, on any thread. It must not block.
  std::function<void(const absl::StatusOr<Response>&)> done;

  // The scheduler's own.
  std::vector<Shape> extents;  // The shapes that its items are computed at when alone.
  TimePoint arrived;
  bool run_alone = false;
  int workers_lost = 0;
};

// Requests for one model.
struct Batch {
  int model = 0;
  std::vector<std::unique_ptr<Request>> requests;
  int64_t items = 0;
  TimePoint formed;

  void Fail(const absl::Status& status) {
    for (const auto& request : requests) request->done(status);
    requests.clear();
  }
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_REQUEST_H_
