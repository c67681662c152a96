#include <algorithm>
#include <memory>
#include <utility>
#include <variant>
#include <vector>

#include "engine/base/status_macros.h"
#include "engine/kernels/registry.h"
#include "engine/kernels/weighted.h"
#include "engine/ops/dynamic_quantization.h"
#include "engine/ops/elementwise.h"

namespace inferry {
namespace {

// Rounds the input into scratch memory, and runs the FP32 layer on that. The two nodes have values
// of their own: the layer's, and then the original input, its scales and its zero points.
class GpuDynamicLayerKernel final : public Kernel {
 public:
  using Stage = std::pair<Node, std::unique_ptr<Kernel>>;

  GpuDynamicLayerKernel(Stage rounding, Stage layer)
      : rounding_(std::move(rounding)), layer_(std::move(layer)) {}

  bool HasPacked(size_t input) const override { return layer_.second->HasPacked(input); }

  std::vector<Step> Plan(const Node& node, const MemoryPlan& plan) const override {
    std::vector<ValueId> ids = LayerOf(node).inputs;
    ids.insert(ids.end(),
               {node.outputs[0], node.inputs[0], node.inputs.end()[-2], node.inputs.back()});
    const MemoryPlan own = PlanOfValues(plan, ids);
    std::vector<Step> steps = rounding_.second->Plan(rounding_.first, own);
    size_t start = 0;
    for (Step& step : layer_.second->Plan(layer_.first, own)) {
      start = std::max(start, RoundUp(step.scratch_bytes, kTensorAlignment));
      steps.push_back(std::move(step));
    }
    for (Step& step : steps) {
      step.scratch_bytes =
          start + ByteCount(DType::kFloat32, own.shapes[kDataInput]) * own.items + kBufferSlack;
      for (Argument& argument : step.arguments) {
        const auto* tensor = std::get_if<TensorArgument>(&argument);
        if (tensor == nullptr) continue;
        argument = tensor->value == kDataInput ? Argument(ScratchArgument{start, true})
                                               : TensorArgument{ids[tensor->value]};
      }
    }
    return steps;
  }

 private:
  Stage rounding_;
  Stage layer_;
};

}  // namespace

KernelOr CreateGpuDynamicLayerKernel(ProgramBuilder& program, const Graph& graph,
                                     const Node& node) {
  if (node.As<DynamicLayer>() == nullptr) return nullptr;
  Graph own = WithFloatWeights(graph, LayerOf(node));
  Node rounding = {std::make_shared<Elementwise>(kFakeQuantize), {}, {kDataInput}};
  for (const ValueId id : {node.inputs[0], node.inputs.end()[-2], node.inputs.back()})
    rounding.inputs.push_back(own.AddValue(graph.values[id]));
  ASSIGN_OR_RETURN(auto layer_kernel, CreateGpuConvKernel(program, own, own.nodes[0]));
  ASSIGN_OR_RETURN(auto rounding_kernel, CreateElementwiseKernel(program, own, rounding));
  return std::make_unique<GpuDynamicLayerKernel>(
      GpuDynamicLayerKernel::Stage(rounding, std::move(rounding_kernel)),
      GpuDynamicLayerKernel::Stage(own.nodes[0], std::move(layer_kernel)));
}

}  // namespace inferry
