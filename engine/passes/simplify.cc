#include <algorithm>
#include <utility>
#include <vector>

#include "engine/graph/interpreter.h"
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
    if (!FoldNode(graph, node)) kept.push_back(std::move(node));
  }
  graph.nodes = std::move(kept);
}

}  // namespace inferry
