#include "engine/kernels/kernel.h"

#include <algorithm>
#include <cmath>

#include "engine/opencl/host_cpu.h"

namespace inferry {

std::unique_ptr<Kernel> MakeKernel(
    std::function<std::vector<Step>(const Node&, const MemoryPlan&)> plan) {
  struct PlanOnly final : Kernel {
    std::vector<Step> Plan(const Node& node, const MemoryPlan& memory) const override {
      return function(node, memory);
    }
    std::function<std::vector<Step>(const Node&, const MemoryPlan&)> function;
  };
  auto kernel = std::make_unique<PlanOnly>();
  kernel->function = std::move(plan);
  return kernel;
}

CpuTarget::CpuTarget(const DeviceInfo& info)
    : lanes(info.native_float_lanes >= 16  ? 16
            : info.native_float_lanes >= 8 ? 8
                                           : 4),
      registers(info.vector_registers),
      cores(std::max(info.compute_units, 1)),
      chains_steps(info.is_cpu && info.driver.starts_with("Portable Computing Language")),
      is_neon(chains_steps && lanes == 4 && registers == 32),
      has_byte_products(chains_steps && info.has_byte_products),
      has_byte_instruction(has_byte_products && HostHasByteProducts(lanes)),
      has_separate_adders(chains_steps && lanes == 16 && info.has_separate_adders),
      cache_bytes(static_cast<int64_t>(info.core_cache_bytes)) {}

Reach ReachOf(const Window& window, const Shape& input) {
  return [y = window.Fitted(window.y, AsImage(input)[1])](RowRange rows) {
    return RowRange{rows.first * y.stride - y.margin_before,
                    (rows.end - 1) * y.stride - y.margin_before + y.span()};
  };
}

MemoryPlan PlanOfValues(const MemoryPlan& plan, absl::Span<const ValueId> ids) {
  MemoryPlan part;
  part.items = plan.items;
  part.shapes = Select(plan.shapes, ids);
  part.storage = Select(plan.storage, ids);
  part.locations = Select(plan.locations, ids);
  return part;
}

int64_t ItemStride(const MemoryPlan& plan, ValueId value) {
  if (plan.locations[value].space == Location::Space::kConstant) return 0;
  const Shape& shape = plan.shapes[value];
  const int64_t pitch = plan.storage[value].pitch;
  return pitch == 0 ? ElementCount(shape) : ElementCount(shape) / shape.back() * pitch;
}

void AppendGeometry(const Window& window, const Shape& input, const Shape& output, Step& step) {
  const Shape in = AsImage(input);
  const Shape out = AsImage(output);
  const WindowAxis y = window.Fitted(window.y, in[1]);
  const WindowAxis x = window.Fitted(window.x, in[2]);
  step.arguments.insert(step.arguments.end(),
                        {in[1], in[2], out[1], out[2], y.size, x.size, y.stride, x.stride,
                         y.dilation, x.dilation, y.margin_before, x.margin_before});
}

AxisList PadLeft(absl::Span<const int64_t> values, int32_t filler) {
  AxisList list;
  list.fill(filler);
  std::ranges::transform(values, list.end() - values.size(),
                         [](int64_t value) { return static_cast<int32_t>(value); });
  return list;
}

std::vector<Argument> Tensors(const Node& node) {
  std::vector<Argument> arguments;
  for (const auto* ids : {&node.inputs, &node.outputs}) {
    for (const ValueId id : *ids) arguments.emplace_back(TensorArgument{id});
  }
  return arguments;
}

Clamp LevelsFromZero(Clamp clamp, const ElementType& output) {
  const auto steps = [&](float bound) {
    return static_cast<float>(Quantize(bound, output) - output.zero_point());
  };
  return {steps(clamp.low), steps(clamp.high)};
}

FixedPoint::FixedPoint(double factor) {
  int exponent = 0;
  int64_t rounded = std::llround(std::ldexp(std::frexp(factor, &exponent), 31));
  if (rounded > INT32_MAX) {
    rounded /= 2;
    ++exponent;
  }
  if (exponent < -31) return;
  multiplier = static_cast<int32_t>(rounded);
  shifts = exponent > 0 ? std::min(exponent, 30) << 8 : -exponent;
}

void StridedAxes::Append(int64_t size, const Shape& strides) {
  if (size == 1) return;
  bool continues = !sizes_.empty();
  for (size_t i = 0; continues && i < strides_.size(); ++i)
    continues = strides_[i].back() == strides[i] * size;
  if (!continues) {
    sizes_.push_back(1);
    for (Shape& list : strides_) list.emplace_back();
  }
  sizes_.back() *= size;
  for (size_t i = 0; i < strides_.size(); ++i) strides_[i].back() = strides[i];
}

int64_t StridedAxes::TakeContiguousRun() {
  if (sizes_.empty() ||
      std::ranges::any_of(strides_, [](const Shape& list) { return list.back() != 1; }))
    return 1;
  const int64_t size = sizes_.back();
  sizes_.pop_back();
  for (Shape& list : strides_) list.pop_back();
  return size;
}

void StridedAxes::AppendTo(Step& step) const {
  step.arguments.emplace_back(PadLeft(sizes_, 1));
  for (const Shape& list : strides_) step.arguments.emplace_back(PadLeft(list, 0));
}

}  // namespace inferry
