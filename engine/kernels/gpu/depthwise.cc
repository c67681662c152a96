#include <cstdint>
#include <memory>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/kernels/gpu/packing.h"
#include "engine/kernels/gpu/support.h"
#include "engine/kernels/registry.h"

namespace inferry {
namespace {

// The longest line of inputs that stays in registers.
constexpr int64_t kWidestLine = 11;

class GpuDepthwiseKernel final : public WeightedKernel {
 public:
  GpuDepthwiseKernel(const Parts& parts, int64_t columns)
      : WeightedKernel(parts), columns_(columns) {}

  std::vector<Step> Plan(const Node& node, const MemoryPlan& plan) const override {
    const Shape out = AsImage(plan.shapes[node.outputs[0]]);
    const Window& window = node.As<Conv>()->window;
    Step step = StartStep(node, plan,
                          plan.items * out[0] * out[1] * CeilDiv(out[2], columns_) * Slices(out[3]),
                          2 * columns_ * window.y.size * window.x.size);
    AppendGeometry(window, plan.shapes[node.inputs[kDataInput]], out, step);
    return {step};
  }

 private:
  int64_t columns_;
};

}  // namespace

KernelOr CreateGpuDepthwiseKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  const auto* conv = node.As<Conv>();
  if (conv == nullptr) return nullptr;
  const Shape& weights = graph.values[node.inputs[kWeightsInput]].shape;
  const int64_t taps = weights[1] * weights[2];
  if (!conv->IsDepthwise(weights) || taps > Conv::kMostDepthwiseTaps) return nullptr;

  const WindowAxis& x = conv->window.x;
  std::vector<int64_t> candidates = {4, 2, 1};
  std::erase_if(candidates, [&](int64_t count) {
    return count > 1 && (x.dilation > 1 || (count - 1) * x.stride + x.size > kWidestLine);
  });
  const int64_t columns = program.Choose(candidates);
  ASSIGN_OR_RETURN(const PooledConstant packed,
                   PackSlices(program, graph, node, {1, Slices(weights[0]), taps, 1, 1}));
  Macros macros = LayerMacros(*program.gpu(), graph, node);
  AddSliceMacros(program, graph, node, {weights[0], ResidualChannels(graph, node)}, macros);
  macros["ROWS"] = absl::StrCat(columns);
  if (columns > 1) {
    macros.insert({{"SIZE_X", absl::StrCat(x.size)}, {"STRIDE_X", absl::StrCat(x.stride)}});
  } else {
    macros["IN_FP16"] = "0";  // The simplest candidate is the fallback.
  }
  return std::make_unique<GpuDepthwiseKernel>(
      WeightedKernel::Parts{program.AddVariant("depthwise", macros), packed,
                            LayerClamp(graph, node), 1},
      columns);
}

}  // namespace inferry
