#include "engine/ops/conv.h"

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/base/status_macros.h"
#include "engine/kernels/gpu/packing.h"
#include "engine/kernels/gpu/product.h"
#include "engine/kernels/gpu/support.h"
#include "engine/kernels/gpu/winograd.h"
#include "engine/kernels/registry.h"

namespace inferry {
namespace {

class GpuConvKernel final : public WeightedKernel {
 public:
  GpuConvKernel(const Parts& parts, const ProductPtr& product)
      : WeightedKernel(parts),
        product_(product),
        header_slices_(parts.groups * product->slices()) {}

  std::vector<Step> Plan(const Node& node, const MemoryPlan& plan) const override {
    const Shape& out = plan.shapes[node.outputs[0]];
    const int64_t pixels = plan.items * PixelsOf(out);
    Step step = StartStep(node, plan, 0, 0);
    const auto* conv = node.As<Conv>();
    if (conv == nullptr) {
      AppendGeometry({}, {1, 1, pixels, 1}, {1, 1, pixels, 1}, step);
      return product_->Plan(step, {pixels, 1, header_slices_});
    }
    AppendGeometry(conv->window, conv->ChannelsLast(plan.shapes[node.inputs[kDataInput]]), out,
                   step);
    return product_->Plan(step,
                          {pixels, conv->window.y.size * conv->window.x.size, header_slices_});
  }

 private:
  ProductPtr product_;
  int64_t header_slices_;
};

}  // namespace

KernelOr CreateGpuConvKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  if (EpilogueOf(*node.op) == nullptr) return nullptr;
  RETURN_IF_ERROR(CheckPackable(graph, node));
  if (graph.values[node.inputs[kWeightsInput]].quantization.block_size > 0) {
    const Graph floats = WithFloatWeights(graph, node);
    return CreateGpuConvKernel(program, floats, floats.nodes[0]);
  }
  const auto* conv = node.As<Conv>();
  const Window window = conv != nullptr ? conv->window : Window();
  const int64_t groups = conv != nullptr ? conv->groups : 1;
  const Shape& weights = graph.values[node.inputs[kWeightsInput]].shape;
  const int64_t depth = weights.back();
  const int64_t group_channels = weights[0] / groups;

  // A null candidate means Winograd's method.
  std::vector<ProductPtr> candidates = ProductsFor(
      *program.gpu(), {groups, group_channels, depth, PixelsOf(graph.values[node.outputs[0]].shape),
                       OperandTypesOf(*program.gpu(), graph, node)});
  if (const WinogradFit fit = FitOfGpuWinograd(*program.gpu(), graph, node);
      fit != WinogradFit::kNone)
    candidates.emplace(fit == WinogradFit::kGood ? candidates.begin() : candidates.end() - 1);
  const ProductPtr product = program.Choose(candidates);
  if (product == nullptr) return CreateGpuWinogradKernel(program, graph, node);

  ASSIGN_OR_RETURN(
      const PooledConstant packed,
      PackSlices(program, graph, node, product->Layout(window.y.size * window.x.size)));
  Macros macros = LayerMacros(*program.gpu(), graph, node);
  AddSliceMacros(program, graph, node, {depth, group_channels, ResidualChannels(graph, node)},
                 macros);
  macros["POINTWISE"] = window.is_pointwise() ? "1" : "0";
  macros["PLANAR"] = conv != nullptr && conv->reads_planes ? "1" : "0";
  macros["IS_BARE"] = "0";
  return std::make_unique<GpuConvKernel>(
      WeightedKernel::Parts{product->AddVariant(program, macros), packed, LayerClamp(graph, node),
                            groups},
      product);
}

}  // namespace inferry
