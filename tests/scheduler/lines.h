#ifndef INFERRY_TESTS_SCHEDULER_LINES_H_
#define INFERRY_TESTS_SCHEDULER_LINES_H_

#include <chrono>
#include <memory>
#include <vector>

#include "scheduler/api/request.h"

// A model and requests for tests in simulated time: lines of bytes, of any width.
namespace inferry {

// Away from the clock's zero, as a real clock is.
inline constexpr TimePoint kStart(std::chrono::hours(1));

inline TimePoint At(double ms) { return kStart + FromSeconds(ms / 1000); }

inline Signature Lines() {
  return {
      .inputs = {{"x", DType::kUint8, {1, kDynamic}}}, .batched = true, .paddable_axes = {{0, 1}}};
}

inline std::unique_ptr<Request> Line(int64_t width, const Urgency& urgency = {},
                                     int64_t items = 1) {
  return std::make_unique<Request>(Request{.shape = {items, {{1, width}}}, .urgency = urgency});
}

inline std::vector<int64_t> Widths(const Batch& batch) {
  std::vector<int64_t> widths;
  widths.reserve(batch.requests.size());
  for (const auto& request : batch.requests) widths.push_back(request->shape.inputs[0][1]);
  return widths;
}

}  // namespace inferry

#endif  // INFERRY_TESTS_SCHEDULER_LINES_H_
