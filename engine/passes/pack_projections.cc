#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "engine/base/status_macros.h"
#include "engine/ops/attention.h"
#include "engine/ops/conv.h"
#include "engine/ops/reshape.h"
#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

using Projections = std::array<const Node*, 3>;

// The layers' weights or biases, with each head's rows of Q, K and V together.
ValueId Interleaved(Graph& graph, const Projections& layers, WeightedInput input, int64_t heads) {
  Shape shape = graph.values[layers[0]->inputs[input]].shape;
  const int64_t run = ElementCount(shape) / heads;
  shape[0] *= 3;
  Tensor all(DType::kFloat32, shape);
  float* next = all.mutable_values<float>().data();
  for (int64_t head = 0; head < heads; ++head) {
    for (const Node* layer : layers)
      next = std::copy_n(&graph.values[layer->inputs[input]].data->values<float>()[head * run], run,
                         next);
  }
  return graph.AddConstant("", all);
}

// Whether the reshape turns [...,H*D] into [...,H,D] for any request. It keeps the count of
// elements, so one leading axis may be dynamic.
bool SplitsLastAxis(const Shape& from, const Shape& to) {
  return Rank(to) == Rank(from) + 1 && std::equal(from.begin(), from.end() - 1, to.begin()) &&
         std::ranges::count(to, kDynamic) <= 1 && to.back() > 0 && to[to.size() - 2] > 0 &&
         to[to.size() - 2] * to.back() == from.back();
}

absl::Status Pack(Graph& graph, const Links& links, Node& node) {
  const Matcher matcher(graph, links);
  if (matcher.As<Attention>(&node) == nullptr) return absl::OkStatus();
  const Shape split = graph.values[node.inputs[0]].shape;
  Projections layers;
  for (size_t i = 0; i < layers.size(); ++i) {
    const Node* reshape = matcher.Before(node.inputs[i]);
    if (matcher.As<Reshape>(reshape) == nullptr) return absl::OkStatus();
    const Node* layer = layers[i] = matcher.Maker(reshape->inputs[0]);
    const auto* dense = matcher.As<Dense>(layer);
    if (dense == nullptr || !dense->keep_axes || dense->epilogue != Epilogue() ||
        layer->inputs.size() > kResidualInput || layer->inputs[0] != layers[0]->inputs[0] ||
        !graph.values[layer->inputs[kWeightsInput]].data ||
        !graph.values[layer->inputs[kBiasInput]].data ||
        graph.values[node.inputs[i]].shape != split ||
        !SplitsLastAxis(graph.values[layer->outputs[0]].shape, split))
      return absl::OkStatus();
  }
  const int64_t heads = split[split.size() - 2];
  ASSIGN_OR_RETURN(
      const std::vector<ValueId> projected,
      graph.AddNode({layers[0]->op,
                     {layers[0]->inputs[0], Interleaved(graph, layers, kWeightsInput, heads),
                      Interleaved(graph, layers, kBiasInput, heads)}}));
  const auto reshape = std::make_shared<Reshape>(Shape{heads, 3 * split.back()}, Rank(split) - 2);
  ASSIGN_OR_RETURN(const std::vector<ValueId> packed, graph.AddNode({reshape, projected}));
  for (const ValueId id : {projected[0], packed[0]})
    graph.values[id].name = graph.values[layers[0]->outputs[0]].name + "#qkv";
  auto op = std::make_shared<Attention>(*node.As<Attention>());
  op->is_packed = true;
  node.op = op;
  std::fill_n(node.inputs.begin(), layers.size(), packed[0]);
  return absl::OkStatus();
}

}  // namespace

absl::Status PackProjections(Graph& graph) { return RewriteNodes(graph, Pack); }

}  // namespace inferry
