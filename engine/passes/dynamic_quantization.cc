#include "engine/ops/dynamic_quantization.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <vector>

#include "engine/base/status_macros.h"
#include "engine/ops/conv.h"
#include "engine/passes/links.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

// Symmetric, with a scale for each row. Nullopt if a weight is not finite.
std::optional<ValueId> InInt8(Graph& graph, const Value& weights) {
  const absl::Span<const float> floats = weights.data->values<float>();
  Tensor levels(DType::kInt8, weights.shape);
  Quantization steps = {.zero_points = std::vector<int64_t>(weights.shape[0])};
  int8_t* next = levels.mutable_values<int8_t>().data();
  for (size_t start = 0; start < floats.size(); start += weights.shape[1]) {
    const absl::Span<const float> row = floats.subspan(start, weights.shape[1]);
    float largest = 0;
    for (const float value : row) {
      if (!std::isfinite(value)) return std::nullopt;
      largest = std::max(largest, std::abs(value));
    }
    const float scale = steps.scales.emplace_back(std::isnormal(largest / 127) ? largest / 127 : 1);
    for (const float value : row) *next++ = static_cast<int8_t>(std::rint(value / scale));
  }
  return graph.AddConstant(weights.name, levels, steps);
}

bool CanSumIntegers(const Graph& graph, const Node& layer, const DynamicQuantize& quantize) {
  const Value& weights = graph.values[layer.inputs[kWeightsInput]];
  const Conv* conv = layer.As<Conv>();
  return weights.data && SuitIntegerSums(weights.type(), weights.shape) &&
         IsFloatConstant(graph.values[layer.inputs[kBiasInput]]) &&
         (conv != nullptr
              ? !conv->IsDepthwise(weights.shape) && !quantize.per_row
              : graph.values[layer.inputs[kDataInput]].shape.back() == weights.shape[1]);
}

}  // namespace

absl::Status QuantizeDenseLayers(Graph& graph) {
  std::map<ValueId, ValueId> quantized;
  return RewriteNodes(graph, [&](Graph& /*graph*/, const Links& /*links*/, Node& node) {
    if (node.As<Dense>() == nullptr) return absl::OkStatus();
    const Value weights = graph.values[node.inputs[kWeightsInput]];
    ValueId& data = node.inputs[kDataInput];
    if (!IsFloatConstant(weights) || weights.shape[1] > kLongestQuantizedSum ||
        graph.values[data].dtype != DType::kFloat32 ||
        graph.values[data].shape.back() != weights.shape[1])
      return absl::OkStatus();
    const std::optional<ValueId> levels = InInt8(graph, weights);
    if (!levels) return absl::OkStatus();
    if (!quantized.contains(data)) {
      ASSIGN_OR_RETURN(const std::vector<ValueId> outputs,
                       graph.AddNode({std::make_shared<DynamicQuantize>(true), {data}}));
      graph.values[outputs[0]].name = graph.values[data].name;
      quantized[data] = outputs[0];
    }
    data = quantized[data];
    node.inputs[kWeightsInput] = *levels;
    return absl::OkStatus();
  });
}

absl::Status LowerDynamicQuantization(Graph& graph, bool keeps_integers) {
  std::map<ValueId, std::vector<ValueId>> operands;  // By DynamicQuantize: x, scale, zero point.
  return RewriteNodes(graph, [&](Graph& /*graph*/, const Links& links, Node& node) {
    if (const auto* quantize = node.As<DynamicQuantize>()) {
      ASSIGN_OR_RETURN(const std::vector<ValueId> parameters,
                       graph.AddNode({std::make_shared<QuantizationParameters>(quantize->per_row),
                                      node.inputs}));
      graph.values[parameters[0]].name = graph.values[node.inputs[0]].name + "#scale";
      graph.values[parameters[1]].name = graph.values[node.inputs[0]].name + "#zero_point";
      node.op = std::make_shared<Elementwise>(kFakeQuantize);
      node.inputs.insert(node.inputs.end(), parameters.begin(), parameters.end());
      operands[node.outputs[0]] = node.inputs;
    }
    if (EpilogueOf(*node.op) == nullptr || graph.values[node.outputs[0]].dtype != DType::kFloat32)
      return absl::OkStatus();
    const Value& weights = graph.values[node.inputs[kWeightsInput]];
    if (const auto source = operands.find(node.inputs[kDataInput]);
        keeps_integers && source != operands.end() &&
        CanSumIntegers(graph, node, *links.Producer(source->first)->As<DynamicQuantize>())) {
      node.op = std::make_shared<DynamicLayer>(node.op);
      node.inputs[kDataInput] = source->second[0];
      node.inputs.insert(node.inputs.end(), source->second.begin() + 1, source->second.end());
    } else if (weights.is_constant && weights.type().is_quantized() &&
               (weights.quantization.block_size == 0 || !keeps_integers)) {
      node.inputs[kWeightsInput] =
          graph.AddConstant(weights.name, ToFloats(*weights.data, weights.quantization));
    }
    return absl::OkStatus();
  });
}

}  // namespace inferry
