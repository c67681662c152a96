#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "engine/ops/elementwise.h"
#include "engine/ops/resize.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

// Whether delaying the node keeps no more memory live than its output would.
bool CanWait(const Graph& graph, const Node& node) {
  if (node.is_planned || (node.As<Elementwise>() == nullptr && node.As<Resize>() == nullptr))
    return false;
  const Value& output = graph.values[node.outputs[0]];
  const auto is_image = [&](ValueId id) {
    const Value& value = graph.values[id];
    return !value.is_constant &&
           !(Rank(value.shape) == 4 && value.shape[1] == 1 && value.shape[2] == 1);
  };
  std::vector<ValueId> images;
  std::ranges::copy_if(node.inputs, std::back_inserter(images), is_image);
  return Rank(output.shape) == 4 && images.size() == 1 &&
         SizeOf(graph.values[images[0]].dtype) <= SizeOf(output.dtype) &&
         (!IsKnown(output.shape) ||
          ElementCount(graph.values[images[0]].shape) <= ElementCount(output.shape));
}

}  // namespace

void DelayLightNodes(Graph& graph) {
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  std::vector<int> waiting(graph.values.size(), -1);  // By output.
  std::vector<int> stack;
  const auto append = [&](int index) {
    for (stack = {index}; !stack.empty();) {
      Node& node = nodes[stack.back()];
      const auto input =
          std::ranges::find_if(node.inputs, [&](ValueId id) { return waiting[id] >= 0; });
      if (input != node.inputs.end()) {
        stack.push_back(std::exchange(waiting[*input], -1));
      } else {
        graph.nodes.push_back(std::move(node));
        stack.pop_back();
      }
    }
  };
  for (int i = 0; i < std::ssize(nodes); ++i) {
    if (CanWait(graph, nodes[i])) {
      waiting[nodes[i].outputs[0]] = i;
    } else {
      append(i);
    }
  }
  for (const Port& output : graph.outputs) {
    if (waiting[output.value] >= 0) append(std::exchange(waiting[output.value], -1));
  }
}

}  // namespace inferry
