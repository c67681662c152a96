#include <algorithm>
#include <utility>
#include <vector>

#include "engine/passes/passes.h"

namespace inferry {

void RemoveDeadNodes(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const Port& output : graph.outputs) needed[output.value] = true;
  std::vector<Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId id) { return needed[id]; })) continue;
    for (const ValueId id : node->inputs) needed[id] = true;
    kept.push_back(std::move(*node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
  for (size_t id = 0; id < needed.size(); ++id) {
    if (!needed[id]) graph.values[id].data.reset();
  }
}

void FoldConstants(Graph& graph) {
  std::vector<Node> kept;
  for (Node& node : graph.nodes) {
    if (!std::ranges::all_of(node.inputs,
                             [&](ValueId id) { return graph.values[id].is_constant; })) {
      kept.push_back(std::move(node));
      continue;
    }
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
    for (const ValueId id : node.inputs) inputs.push_back(*graph.values[id].data);
    for (const ValueId id : node.outputs) {
      Value& value = graph.values[id];
      value.is_constant = true;
      outputs.push_back(value.data.emplace(value.dtype, value.shape));
    }
    node.op->Evaluate(inputs, absl::MakeSpan(outputs));
  }
  graph.nodes = std::move(kept);
}

}  // namespace inferry
