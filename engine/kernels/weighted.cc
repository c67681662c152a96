#include "engine/kernels/weighted.h"

#include "absl/strings/str_cat.h"
#include "engine/base/text.h"
#include "engine/ops/dynamic_quantization.h"

namespace inferry {

Node LayerOf(const Node& node) {
  const auto* op = node.As<DynamicLayer>();
  if (op == nullptr) return node;
  return {op->layer, {node.inputs.begin(), node.inputs.end() - 2}, node.outputs};
}

Graph WithFloatWeights(const Graph& graph, const Node& layer) {
  Graph alone;
  Node node = {layer.op};
  for (size_t i = 0; i < layer.inputs.size(); ++i) {
    const Value& value = graph.values[layer.inputs[i]];
    node.inputs.push_back(
        i == kWeightsInput
            ? alone.AddConstant(value.name, ToFloats(*value.data, value.quantization))
            : alone.AddValue(value));
  }
  node.outputs = {alone.AddValue(graph.values[layer.outputs[0]])};
  alone.nodes = {node};
  return alone;
}

std::vector<FixedPoint> OutputFactors(const Graph& graph, const Node& node) {
  std::vector<FixedPoint> factors;
  const double input_scale = graph.values[node.inputs[kDataInput]].type().scale();
  const double output_scale = graph.values[node.outputs[0]].type().scale();
  for (const float scale : graph.values[node.inputs[kWeightsInput]].quantization.scales)
    factors.emplace_back(input_scale * scale / output_scale);
  return factors;
}

Step WeightedKernel::StartStep(const Node& node, const MemoryPlan& plan, int64_t units,
                               int64_t unit_cost) const {
  const bool has_residual = node.inputs.size() > kResidualInput;
  const ValueId residual = node.inputs[has_residual ? kResidualInput : kDataInput];
  return {parts_.variant,
          units,
          unit_cost,
          {TensorArgument{node.inputs[kDataInput]}, TensorArgument{residual},
           TensorArgument{node.outputs[0]}, parts_.weights, plan.shapes[node.outputs[0]].back(),
           parts_.groups, has_residual ? plan.shapes[residual].back() : 0,
           int64_t{EpilogueOf(*node.op)->residual_is_last ? 1 : 0}, parts_.clamp.low,
           parts_.clamp.high}};
}

Clamp LayerClamp(const Graph& graph, const Node& node) {
  const ElementType output = graph.values[node.outputs[0]].type();
  const Clamp clamp = EpilogueOf(*node.op)->clamp;
  return output.is_quantized() ? LevelsFromZero(clamp, output) : clamp;
}

absl::Status CheckPackable(const Graph& graph, const Node& node) {
  for (const size_t input : {kWeightsInput, kBiasInput}) {
    if (const Value& value = graph.values[node.inputs[input]]; !value.data) {
      return absl::UnimplementedError(
          absl::StrCat("tensor ", Quoted(value.name),
                       " is computed at run time; weights and biases must be constants"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckPackedSize(int64_t elements) {
  if (elements <= kMaxElements) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the packed weights have ", elements, " elements; the limit is ", kMaxElements));
}

}  // namespace inferry
