#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/core/status_macros.h"
#include "engine/kernels/registry.h"
#include "engine/kernels/weighted.h"
#include "engine/ops/conv.h"

namespace inferry {
namespace {

// The kernel unrolls across the window's width. Wider ones go to the general convolution.
constexpr int64_t kWidestWindow = 11;
constexpr int64_t kWidestSpan = 80;
constexpr int64_t kLongestStride = 4;

class DepthwiseKernel final : public WeightedKernel {
 public:
  DepthwiseKernel(int variant, PooledConstant weights, Clamp clamp, const WideTarget& target)
      : WeightedKernel(variant, weights, clamp), target_(target) {}

  std::vector<Step> Plan(const Node& node, const MemoryPlan& plan) const override {
    const Shape& in = plan.shapes[node.inputs[kDataInput]];
    const Shape out = AsImage(plan.shapes[node.outputs[0]]);
    const Window& window = node.As<Conv>()->window;
    Step step = StartStep(node, plan.items * out[0] * out[1],
                          out[2] * CeilDiv(out[3], target_.lanes) * window.y.size * window.x.size);
    step.arguments.emplace_back(out[3]);
    AppendGeometry(window, in, out, step);
    return {step};
  }

 private:
  WideTarget target_;
};

}  // namespace

KernelOr CreateDepthwiseKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  const auto* conv = node.As<Conv>();
  if (conv == nullptr) return nullptr;
  const Shape& weights = graph.values[node.inputs[kWeightsInput]].shape;
  const WindowAxis& x = conv->window.x;
  if (weights[0] != conv->groups || weights[3] != 1 || x.size > kWidestWindow ||
      x.span() > kWidestSpan || x.stride > kLongestStride)
    return nullptr;

  const WideTarget& target = program.target();
  ASSIGN_OR_RETURN(const PooledConstant packed,
                   PackWeights(program, graph, node, {.panel_channels = target.lanes}));
  const ElementType output = graph.values[node.outputs[0]].type();
  const int variant =
      program.AddVariant("depthwise", {{"COLUMNS", x.stride == 1 ? "8" : "4"},
                                       {"SIZE_X", absl::StrCat(x.size)},
                                       {"STRIDE_X", absl::StrCat(x.stride)},
                                       {"DILATION_X", absl::StrCat(x.dilation)},
                                       {"FUNCTION", conv->epilogue.function->real_opencl},
                                       {"TYPE_0", TypeMacros(graph, node)["TYPE_0"]},
                                       {"QUANTIZED", output.is_quantized() ? "1" : "0"},
                                       {"NUMBERS", output.is_quantized() ? "Ints" : "Reals"}});
  const Clamp clamp =
      output.is_quantized() ? StepsFromZero(conv->epilogue.clamp, output) : conv->epilogue.clamp;
  return std::make_unique<DepthwiseKernel>(variant, packed, clamp, target);
}

}  // namespace inferry
