#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/kernels/cpu/packing.h"
#include "engine/kernels/registry.h"
#include "engine/ops/conv.h"

namespace inferry {
namespace {

// The kernel unrolls across the window's width. Wider ones go to the general convolution.
constexpr int64_t kWidestWindow = 11;
constexpr int64_t kWidestSpan = 80;
constexpr int64_t kLongestStride = 4;

// With more taps, a sum of byte products may not fit a float's 24-bit mantissa.
constexpr int64_t kMostTapsInFloats = 256;

// The tile widths, best estimate first. `width` is the output's, or kDynamic.
std::vector<int64_t> ColumnsFor(const CpuTarget& target, const WindowAxis& x, int64_t width) {
  std::vector<int64_t> columns = {8, 7, 10, 5};
  // The sums, a row of taps and an input must fit the registers.
  const int64_t room = target.registers - x.size - 2;
  std::erase_if(columns, [&](int64_t count) { return count > std::max<int64_t>(room, 5); });
  if (width == kDynamic) return columns;
  std::ranges::stable_sort(columns, {}, [&](int64_t count) {
    return CeilDiv(width, count) * (std::max<int64_t>(count, 6) + 2);
  });
  // Each width is more code to compile, so the usual one stays unless it wastes much.
  if (room >= 8 && RoundUp<int64_t>(width, 8) * 100 <= width * 109)
    std::stable_partition(columns.begin(), columns.end(), [](int64_t count) { return count == 8; });
  return columns;
}

class DepthwiseKernel final : public WeightedKernel {
 public:
  DepthwiseKernel(int variant, PooledConstant weights, Clamp clamp, const CpuTarget& target)
      : WeightedKernel({variant, weights, clamp, 1}), target_(target) {}

  std::vector<Step> Plan(const Node& node, const MemoryPlan& plan) const override {
    const Shape& in = plan.shapes[node.inputs[kDataInput]];
    const Shape out = AsImage(plan.shapes[node.outputs[0]]);
    const Window& window = node.As<Conv>()->window;
    Step step =
        StartStep(node, plan, plan.items * out[0] * out[1],
                  out[2] * CeilDiv(out[3], target_.lanes) * (window.y.size * window.x.size + 4));
    step.goes_by_rows = true;
    step.reach = ReachOf(window, in);
    AppendGeometry(window, in, out, step);
    return {step};
  }

 private:
  CpuTarget target_;
};

}  // namespace

KernelOr CreateDepthwiseKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  const auto* conv = node.As<Conv>();
  if (conv == nullptr) return nullptr;
  const Shape& weights = graph.values[node.inputs[kWeightsInput]].shape;
  const WindowAxis& x = conv->window.x;
  if (!conv->IsDepthwise(weights) || x.size > kWidestWindow || x.span() > kWidestSpan ||
      x.stride > kLongestStride)
    return nullptr;

  const CpuTarget& target = program.target();
  const Value& output = graph.values[node.outputs[0]];
  const bool quantized = output.type().is_quantized();
  const bool in_floats = quantized && !target.is_neon && !target.has_byte_products &&
                         weights[1] * weights[2] <= kMostTapsInFloats;
  ASSIGN_OR_RETURN(const PooledConstant packed,
                   PackWeights(program, graph, node, {.as_floats = in_floats}));
  Macros macros = EpilogueMacros(target, graph, node);
  macros.insert(
      {{"VECS", "1"},
       {"ROWS", absl::StrCat(program.Choose(ColumnsFor(target, x, AsImage(output.shape)[2])))},
       {"SIZE_X", absl::StrCat(x.size)},
       {"STRIDE_X", absl::StrCat(x.stride)},
       {"DILATION_X", absl::StrCat(x.dilation)},
       {"QUANTIZED", quantized ? "1" : "0"},
       {"IN_FLOATS", in_floats ? "1" : "0"},
       {"NUMBERS", quantized && !in_floats ? "Ints" : "Floats"}});
  return std::make_unique<DepthwiseKernel>(program.AddVariant("depthwise", macros), packed,
                                           LayerClamp(graph, node), target);
}

}  // namespace inferry
