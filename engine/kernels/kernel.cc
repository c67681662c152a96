#include "engine/kernels/kernel.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace inferry {

WideTarget::WideTarget(const DeviceInfo& info)
    : lanes(info.native_float_lanes >= 16  ? 16
            : info.native_float_lanes >= 8 ? 8
                                           : 4),
      registers(32),
      cores(std::max(info.compute_units, 1)) {
#if defined(__x86_64__) || defined(__arm__)
  if (lanes < 16) registers = 16;  // SSE, AVX and 32-bit NEON.
#endif
}

int64_t WideTarget::UnitsPerWorkItem(int64_t units, int64_t unit_cost) const {
  constexpr int64_t kWorkItemsPerCore = 8;
  constexpr int64_t kSmallestCost = 2048;
  const int64_t balanced = CeilDiv(units, cores * kWorkItemsPerCore);
  return std::min(units, std::max(balanced, CeilDiv(kSmallestCost, unit_cost)));
}

absl::StatusOr<cl_kernel> BuildKernel(Device& device, absl::string_view name,
                                      const Macros& macros) {
  ProgramSource source{std::string(name),
                       absl::StrCat("#define LANES ", WideTarget(device.info()).lanes, "\n")};
  for (const auto& [macro, value] : macros)
    absl::StrAppend(&source.text, "#define ", macro, " ", value, "\n");
  absl::StrAppend(&source.text, KernelSource("common"), KernelSource(name));
  return device.programs().GetKernel(source);
}

int64_t ItemStride(const MemoryPlan& plan, ValueId value) {
  return plan.locations[value].space == Location::Space::kConstant
             ? 0
             : ElementCount(plan.shapes[value]);
}

cl_int8 PadLeft(absl::Span<const int64_t> values, int filler) {
  cl_int8 vector;
  std::ranges::fill(vector.s, filler);
  std::ranges::transform(values, std::end(vector.s) - values.size(),
                         [](int64_t value) { return static_cast<cl_int>(value); });
  return vector;
}

}  // namespace inferry
