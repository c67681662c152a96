#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "engine/ops/conv.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/matmul.h"
#include "engine/ops/normalize.h"
#include "engine/ops/pool.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reduce.h"
#include "engine/ops/reshape.h"
#include "engine/ops/resize.h"
#include "engine/passes/links.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

// Quantizes the bias in units of the input's scale times the weights'. Returns nullopt if a value
// needs more than 32 bits, or the unit is too coarse for the output.
std::optional<ValueId> QuantizeBias(Graph& graph, const Node& layer, const ElementType& output) {
  const Value& bias = graph.values[layer.inputs[kBiasInput]];
  if (!bias.is_constant || bias.dtype != DType::kFloat32) return std::nullopt;
  Quantization steps = graph.values[layer.inputs[kWeightsInput]].quantization;
  for (float& scale : steps.scales) scale *= graph.values[layer.inputs[kDataInput]].type().scale();
  std::ranges::fill(steps.zero_points, 0);
  std::vector<double> numbers = ToDoubles(*bias.data);
  for (size_t i = 0; i < numbers.size(); ++i) {
    const double step = steps.scales[i % steps.scales.size()];
    const double rounded = std::nearbyint(numbers[i] / step);
    if (!(std::abs(rounded) < 0x1p30) || std::abs(rounded * step - numbers[i]) > output.scale() / 4)
      return std::nullopt;
    numbers[i] = rounded;
  }
  return graph.AddConstant(bias.name, FromDoubles(DType::kInt32, {std::ssize(numbers)}, numbers),
                           steps);
}

// Whether `node`, whose inputs are quantized where they can be, can produce `output` directly.
bool Adapt(Graph& graph, Node& node, const ElementType& output) {
  const auto type = [&](size_t input) { return graph.values[node.inputs[input]].type(); };
  if (const Epilogue* epilogue = EpilogueOf(*node.op)) {
    if (epilogue->function != &kIdentity || node.inputs.size() > kResidualInput ||
        !HasIntegerForm(type(kDataInput), type(kWeightsInput),
                        graph.values[node.inputs[kWeightsInput]].shape, output))
      return false;
    const std::optional<ValueId> bias = QuantizeBias(graph, node, output);
    if (bias) node.inputs[kBiasInput] = *bias;
    return bias.has_value();
  }
  if (node.As<Rearrange>() != nullptr || node.As<ShapeChange>() != nullptr) {
    return std::ranges::all_of(node.inputs,
                               [&](ValueId id) { return graph.values[id].type() == output; });
  }
  return node.As<Elementwise>() != nullptr || node.As<Pool>() != nullptr ||
         node.As<Reduce>() != nullptr || node.As<Resize>() != nullptr ||
         node.As<Normalize>() != nullptr || node.As<MatMul>() != nullptr;
}

}  // namespace

void FuseQuantization(Graph& graph) {
  const Links links(graph);
  for (Node& node : graph.nodes) {
    if (!IsConversion(graph, node, Conversion::kQuantize)) continue;
    const Node* producer = links.ProducerForOneReader(node.inputs[0]);
    if (producer == nullptr) continue;
    Node fused = *producer;
    for (ValueId& id : fused.inputs) {
      const Node* source = links.Producer(id);
      if (source != nullptr && IsConversion(graph, *source, Conversion::kDequantize))
        id = source->inputs[0];
    }
    fused.outputs = node.outputs;
    if (Adapt(graph, fused, graph.values[node.outputs[0]].type())) node = std::move(fused);
  }
  RemoveDeadNodes(graph);
}

}  // namespace inferry
