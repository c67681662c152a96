// Passes that prepare run-time checks, so that a request fails instead of getting a wrong answer.

#include <algorithm>
#include <memory>
#include <vector>

#include "engine/graph/samples.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/reshape.h"
#include "engine/ops/retain.h"
#include "engine/passes/passes.h"

namespace inferry {

bool SqueezeShiftsAxesOfOneRow(const Graph& graph) {
  const absl::StatusOr<Resolution> one_row = graph.Resolve(WithRows(graph, 1));
  std::vector<bool> is_shifted(graph.values.size());
  for (const Node& node : graph.nodes) {
    const ValueId output = node.outputs[0];
    if (std::ranges::any_of(node.inputs, [&](ValueId id) { return is_shifted[id]; })) {
      if (node.As<Elementwise>() == nullptr && node.As<Reshape>() == nullptr) return true;
      is_shifted[output] = node.As<Elementwise>() != nullptr;
    }
    // With one axis left, there is only one that an operator can mean.
    const auto* squeeze = node.As<Squeeze>();
    if (one_row.ok() && squeeze != nullptr && squeeze->has_implicit_axes) {
      const Shape& shape = one_row->shapes[output];
      is_shifted[output] = Rank(shape) > 2 && std::ranges::count(shape, 1) > 0;
    }
  }
  return false;
}

void GuardSqueezes(Graph& graph, absl::Span<const Shape> input_shapes) {
  const absl::StatusOr<Resolution> resolution = graph.Resolve(input_shapes);
  for (Node& node : graph.nodes) {
    const auto* squeeze = node.As<Squeeze>();
    if (!resolution.ok() || squeeze == nullptr || !squeeze->has_implicit_axes) continue;
    Squeeze guarded = *squeeze;
    const Shape& shape = resolution->shapes[node.inputs[0]];
    for (int axis = 0; axis < Rank(shape); ++axis)
      guarded.dynamic_axes[axis] = shape[axis] == kDynamic;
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
