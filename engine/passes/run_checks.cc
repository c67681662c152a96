// Passes that prepare the checks by which a request fails, where it would get a wrong answer.

#include <algorithm>
#include <memory>
#include <vector>

#include "engine/core/status_macros.h"
#include "engine/ops/reshape.h"
#include "engine/ops/retain.h"
#include "engine/passes/passes.h"

namespace inferry {

void GuardSqueezes(Graph& graph, absl::Span<const Shape> input_shapes) {
  const absl::StatusOr<Resolution> resolution = graph.Resolve(input_shapes);
  for (Node& node : graph.nodes) {
    const auto* squeeze = node.As<Squeeze>();
    if (!resolution.ok() || squeeze == nullptr || !squeeze->has_implicit_axes) continue;
    Squeeze guarded = *squeeze;
    const Shape& shape = resolution->shapes[node.inputs[0]];
    for (int axis = 0; axis < Rank(shape); ++axis) guarded.open_axes[axis] = shape[axis] == kOpen;
    node.op = std::make_shared<Squeeze>(guarded);
  }
}

absl::Status RetainCheckedOperands(Graph& graph) {
  const std::vector<ValueId> owners = graph.StorageOwners();
  Node retain = {.op = std::make_shared<Retain>()};
  for (const Node& node : graph.nodes) {
    if (!graph.IsCheckedAtRun(node)) continue;
    if (std::ranges::count(graph.inputs, owners[node.inputs[1]], &Port::value) == 0)
      retain.inputs.push_back(node.inputs[1]);
  }
  return retain.inputs.empty() ? absl::OkStatus() : graph.AddNode(retain).status();
}

}  // namespace inferry
