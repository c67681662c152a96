#include "engine/kernels/step_runner.h"

#include <algorithm>
#include <bit>
#include <variant>

#include "engine/base/status_macros.h"

namespace inferry {

bool StepRunner::AppendValue(const Argument& argument, Words& words) {
  if (const auto* integer = std::get_if<int64_t>(&argument)) {
    words.push_back(static_cast<int32_t>(*integer));
  } else if (const auto* real = std::get_if<float>(&argument)) {
    words.push_back(std::bit_cast<int32_t>(*real));
  } else if (const auto* list = std::get_if<AxisList>(&argument)) {
    words.insert(words.end(), list->begin(), list->end());
  } else if (const auto* table = std::get_if<Words>(&argument)) {
    words.insert(words.end(), table->begin(), table->end());
  } else {
    return false;
  }
  return true;
}

void StepRunner::AppendTensorRef(int buffer, const TensorPlace& place, Words& words) {
  words.insert(
      words.end(),
      {buffer, static_cast<int32_t>(place.offset), std::bit_cast<int32_t>(place.type.scale()),
       static_cast<int32_t>(place.type.zero_point()), static_cast<int32_t>(place.pitch)});
}

absl::StatusOr<Buffer> StepRunner::Upload(const Words& words) const {
  const absl::Span<const std::byte> bytes(reinterpret_cast<const std::byte*>(words.data()),
                                          words.size() * sizeof(int32_t));
  ASSIGN_OR_RETURN(Buffer buffer, device_.Allocate(std::max<size_t>(bytes.size(), 1)));
  RETURN_IF_ERROR(device_.Write(buffer, bytes));
  return buffer;
}

absl::Status StepRunner::Launch(const BuiltKernel& kernel, size_t work_items, size_t group_size,
                                std::vector<ClEvent>* events) const {
  cl_event raw = nullptr;
  const cl_int error =
      clEnqueueNDRangeKernel(device_.queue(), kernel.get(), 1, nullptr, &work_items, &group_size, 0,
                             nullptr, events != nullptr ? &raw : nullptr);
  if (events != nullptr && raw != nullptr) events->emplace_back(raw);
  return ClStatus(error, "clEnqueueNDRangeKernel");
}

}  // namespace inferry
