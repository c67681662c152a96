#include <memory>
#include <optional>
#include <vector>

#include "engine/ops/conv.h"
#include "engine/ops/dynamic_quantization.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/overlap_add.h"
#include "engine/passes/affine.h"
#include "engine/passes/links.h"
#include "engine/passes/merge_branches.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

// Applies `affine` along a constant's first axis. A constant from the model may have other readers,
// so it is copied first. A copy has one reader, and changes in place.
ValueId Transformed(Graph& graph, const Links& links, ValueId id, int64_t rows,
                    const Affine& affine) {
  const Tensor old = *graph.values[id].data;
  if (!links.IsNew(id))
    id = graph.AddConstant(graph.values[id].name, Tensor(DType::kFloat32, old.shape()));
  const int64_t length = ElementCount(old.shape()) / rows;
  const float* from = old.values<float>().data();
  float* to = graph.values[id].data->mutable_values<float>().data();
  for (int64_t row = 0; row < rows; ++row) {
    const float factor = affine.factor(row);
    const float offset = affine.offset(row);
    for (int64_t i = 0; i < length; ++i) *to++ = *from++ * factor + offset;
  }
  return id;
}

// The same for the factors, on weights that keep their integers.
ValueId Rescaled(Graph& graph, ValueId id, const Affine& affine) {
  const Value weights = graph.values[id];
  const Quantization& old = weights.quantization;
  Quantization steps;
  for (int64_t row = 0; row < weights.shape[0]; ++row) {
    steps.scales.push_back(old.scales[row % old.scales.size()] * affine.factor(row));
    steps.zero_points.push_back(old.zero_points[row % old.scales.size()]);
  }
  return graph.AddConstant(weights.name, *weights.data, steps);
}

bool CanScale(const Graph& graph, const Links& links, const Node& layer) {
  const Value& weights = graph.values[layer.inputs[kWeightsInput]];
  const Node* source = links.Producer(layer.inputs[kDataInput]);
  return IsFloatConstant(weights) ||
         (source != nullptr && source->As<DynamicQuantize>() != nullptr && weights.is_constant &&
          SuitIntegerSums(weights.type(), weights.shape));
}

// Whether a Conv or a Dense has no epilogue, so that `affine` can be folded into it.
bool CanTake(const Graph& graph, const Links& links, const Node* layer, const Affine& affine) {
  const Epilogue* epilogue = layer != nullptr ? EpilogueOf(*layer->op) : nullptr;
  return epilogue != nullptr && *epilogue == Epilogue() && layer->inputs.size() <= kResidualInput &&
         IsFloatConstant(graph.values[layer->inputs[kBiasInput]]) &&
         (!affine.scales() || CanScale(graph, links, *layer));
}

void Apply(Graph& graph, const Links& links, Node& layer, const Affine& affine) {
  const int64_t channels = graph.values[layer.inputs[kWeightsInput]].shape[0];
  ValueId& weights = layer.inputs[kWeightsInput];
  if (affine.scales()) {
    weights = graph.values[weights].type().is_quantized()
                  ? Rescaled(graph, weights, affine)
                  : Transformed(graph, links, weights, channels, {affine.factors});
  }
  layer.inputs[kBiasInput] = Transformed(graph, links, layer.inputs[kBiasInput], channels, affine);
}

// Returns `producer` with `affine` and `clamp` folded in.
std::optional<Node> Fold(Graph& graph, const Links& links, Node producer, const Affine& affine,
                         Clamp clamp) {
  if (CanTake(graph, links, &producer, affine)) {
    Apply(graph, links, producer, affine);
    producer.op = WithEpilogue(*producer.op, {clamp});
    return producer;
  }
  const auto* overlap = producer.As<OverlapAdd>();
  if (overlap == nullptr || overlap->clamp != Clamp() || producer.bind ||
      !IsFloatConstant(graph.values[producer.inputs[1]]))
    return std::nullopt;
  if (affine.scales()) {
    Node* patches = links.ProducerForOneReader(producer.inputs[0]);
    if (!CanTake(graph, links, patches, affine)) return std::nullopt;
    Apply(graph, links, *patches, affine);
  }
  const int64_t channels = ElementCount(graph.values[producer.inputs[1]].shape);
  producer.inputs[1] = Transformed(graph, links, producer.inputs[1], channels, affine);
  producer.op =
      std::make_shared<OverlapAdd>(overlap->window, overlap->height, overlap->width, clamp);
  return producer;
}

}  // namespace

void FoldIntoWeights(Graph& graph) {
  const Links links(graph);
  const auto is_float = [&](ValueId id) { return graph.values[id].dtype == DType::kFloat32; };
  for (Node& node : graph.nodes) {
    if (const std::optional<Node> merged = MergeBranches(graph, links, node)) {
      node.op = merged->op;
      node.inputs = merged->inputs;
    }
    for (size_t i = 0; node.As<Elementwise>() != nullptr && i < node.inputs.size(); ++i) {
      const Node* producer = links.ProducerForOneReader(node.inputs[i]);
      if (producer == nullptr || !is_float(node.inputs[i]) || !is_float(node.outputs[0])) continue;
      const std::optional<Affine> affine = AffineOf(graph, node, i);
      const std::optional<Node> folded =
          affine ? Fold(graph, links, *producer, *affine, node.As<Elementwise>()->clamp)
                 : std::nullopt;
      if (!folded) continue;
      node.op = folded->op;
      node.inputs = folded->inputs;
    }
  }
  RemoveDeadNodes(graph);
}

}  // namespace inferry
