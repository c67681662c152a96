#include <algorithm>
#include <memory>
#include <vector>

#include "engine/base/status_macros.h"
#include "engine/ops/attention.h"
#include "engine/ops/conv.h"
#include "engine/ops/dynamic_quantization.h"
#include "engine/ops/rearrange.h"
#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

// The layers' weights or biases, one after the other. Quantized ones get a scale for each row.
ValueId Stacked(Graph& graph, const std::vector<const Node*>& layers, WeightedInput input) {
  const Value& first = graph.values[layers[0]->inputs[input]];
  Shape shape = input == kBiasInput ? Shape{0} : Shape{0, first.shape[1]};
  for (const Node* layer : layers) shape[0] += graph.values[layer->inputs[kWeightsInput]].shape[0];
  Tensor all(first.dtype, shape);
  Quantization steps = {.block_size = first.quantization.block_size};
  std::byte* next = all.mutable_bytes().data();
  for (const Node* layer : layers) {
    const Value& part = graph.values[layer->inputs[input]];
    next = std::ranges::copy(part.data->bytes(), next).out;
    const Quantization& own = part.quantization;
    for (int64_t copy = 0; copy < (own.scales.size() == 1 ? part.shape[0] : 1); ++copy) {
      steps.scales.insert(steps.scales.end(), own.scales.begin(), own.scales.end());
      steps.zero_points.insert(steps.zero_points.end(), own.zero_points.begin(),
                               own.zero_points.end());
    }
  }
  return graph.AddConstant("", all, steps);
}

bool IsPlainProjection(const Graph& graph, const Node* layer) {
  const Dense* dense = layer != nullptr ? layer->As<Dense>() : nullptr;
  return dense != nullptr && dense->keep_axes && dense->epilogue == Epilogue() &&
         layer->inputs.size() <= kResidualInput &&
         graph.values[layer->inputs[kWeightsInput]].data &&
         (!graph.values[layer->inputs[kWeightsInput]].type().is_per_axis() ||
          graph.values[layer->inputs[kWeightsInput]].quantization.axis == 0) &&
         IsFloatConstant(graph.values[layer->inputs[kBiasInput]]);
}

// A file may quantize one tensor anew for each of its readers.
bool HaveSameInput(const Links& links, const Node& a, const Node& b) {
  const Node* first = links.Producer(a.inputs[kDataInput]);
  const Node* second = links.Producer(b.inputs[kDataInput]);
  if (first == nullptr || second == nullptr || first->As<DynamicQuantize>() == nullptr ||
      second->As<DynamicQuantize>() == nullptr)
    return a.inputs[kDataInput] == b.inputs[kDataInput];
  return first->inputs == second->inputs &&
         first->As<DynamicQuantize>()->per_row == second->As<DynamicQuantize>()->per_row;
}

bool HaveLikeWeights(const Graph& graph, const Node& a, const Node& b) {
  const Value& first = graph.values[a.inputs[kWeightsInput]];
  const Value& second = graph.values[b.inputs[kWeightsInput]];
  return first.dtype == second.dtype &&
         first.quantization.block_size == second.quantization.block_size;
}

absl::Status Pack(Graph& graph, const Links& links, Node& node) {
  if (node.As<Attention>() == nullptr) return absl::OkStatus();
  const Node* values = links.ProducerForOneReader(node.inputs[Attention::kValue]);
  if (!IsPlainProjection(graph, values)) return absl::OkStatus();
  std::vector<size_t> ports;
  std::vector<const Node*> layers;
  for (const size_t port : {Attention::kQuery, Attention::kKey, Attention::kValue}) {
    const Node* layer = links.ProducerForOneReader(node.inputs[port]);
    if (!IsPlainProjection(graph, layer) || !HaveLikeWeights(graph, *layer, *values) ||
        !HaveSameInput(links, *layer, *values))
      continue;
    ports.push_back(port);
    layers.push_back(layer);
  }
  if (layers.size() < 2) return absl::OkStatus();
  ASSIGN_OR_RETURN(
      const std::vector<ValueId> packed,
      graph.AddNode({values->op,
                     {values->inputs[kDataInput], Stacked(graph, layers, kWeightsInput),
                      Stacked(graph, layers, kBiasInput)}}));
  graph.values[packed[0]].name = graph.values[layers[0]->outputs[0]].name + "#qkv";
  auto op = std::make_shared<Attention>(*node.As<Attention>());
  int64_t end = 0;
  for (const size_t port : ports) {
    const Shape& shape = graph.values[std::exchange(node.inputs[port], packed[0])].shape;
    end += shape.back();
    op->views[port].insert(
        op->views[port].begin(),
        std::make_shared<Slice>(Rank(shape) - 1, Slice::Range{end - shape.back(), end}));
  }
  node.op = op;
  return absl::OkStatus();
}

}  // namespace

absl::Status PackProjections(Graph& graph) { return RewriteNodes(graph, Pack); }

}  // namespace inferry
