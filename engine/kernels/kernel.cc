#include "engine/kernels/kernel.h"

#include <algorithm>

namespace inferry {

WideTarget::WideTarget(const DeviceInfo& info)
    : lanes(info.native_float_lanes >= 16  ? 16
            : info.native_float_lanes >= 8 ? 8
                                           : 4),
      cores(std::max(info.compute_units, 1)),
      chains_steps(info.is_cpu && info.driver.starts_with("Portable Computing Language")) {
#if defined(__x86_64__) || defined(__arm__)
  if (lanes < 16) registers = 16;  // SSE, AVX and 32-bit NEON.
#endif
}

int64_t ItemStride(const MemoryPlan& plan, ValueId value) {
  return plan.locations[value].space == Location::Space::kConstant
             ? 0
             : ElementCount(plan.shapes[value]);
}

void AppendGeometry(const Window& window, const Shape& input, const Shape& output, Step& step) {
  const auto& [y, x, padding] = window;
  step.arguments.insert(
      step.arguments.end(),
      {input[1], input[2], output[1], output[2], y.size, x.size, y.stride, x.stride, y.dilation,
       x.dilation, y.PaddingBefore(input[1], output[1]), x.PaddingBefore(input[2], output[2])});
}

AxisList PadLeft(absl::Span<const int64_t> values, int32_t filler) {
  AxisList list;
  list.fill(filler);
  std::ranges::transform(values, list.end() - values.size(),
                         [](int64_t value) { return static_cast<int32_t>(value); });
  return list;
}

}  // namespace inferry
