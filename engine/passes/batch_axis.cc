#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "engine/passes/passes.h"

namespace inferry {
namespace {

// The shapes of all values when every open first axis of an input has `rows` rows.
absl::StatusOr<std::vector<Shape>> ShapesWithRows(const Graph& graph, int64_t rows) {
  std::vector<Shape> inputs = graph.InputShapes();
  for (Shape& shape : inputs) {
    if (shape[0] == kOpen) shape[0] = rows;
  }
  return graph.InferShapes(inputs);
}

}  // namespace

bool KeepsRowsApart(const Graph& graph, const std::vector<Shape>& shapes, int64_t rows) {
  const auto has_rows = [&](ValueId id) { return !shapes[id].empty() && shapes[id][0] == rows; };
  return std::ranges::all_of(graph.nodes, [&](const Node& node) {
    // Broadcasting lines axes up from the end, which moves the rows of a lower rank elsewhere.
    const auto lines_up = [&](ValueId id) {
      return graph.values[id].is_constant ||
             (has_rows(id) &&
              (node.inputs.size() == 1 || shapes[id].size() >= shapes[node.outputs[0]].size()));
    };
    return std::ranges::all_of(node.inputs, lines_up) &&
           std::ranges::all_of(node.outputs, has_rows) &&
           !node.op->MixesRows(Select(shapes, node.inputs));
  });
}

bool ClaimBatchAxis(Graph& graph) {
  bool open = false;
  for (const Shape& shape : graph.InputShapes()) {
    if (shape.empty() || shape[0] > 1) return false;
    open |= shape[0] == kOpen;
  }
  absl::StatusOr<std::vector<Shape>> single = ShapesWithRows(graph, 1);
  if (!single.ok()) return false;
  for (const Port& output : graph.outputs) {
    if (const Shape& shape = (*single)[output.value]; shape.empty() || shape[0] != 1) return false;
  }
  if (open) {
    // Two sizes, so that no other axis passes for the rows by chance. A graph that cannot take
    // more rows at all is in truth fixed at 1.
    for (const int64_t rows : {2, 3}) {
      const absl::StatusOr<std::vector<Shape>> shapes = ShapesWithRows(graph, rows);
      if (shapes.ok() && !KeepsRowsApart(graph, *shapes, rows)) return false;
    }
  }
  for (size_t id = 0; id < graph.values.size(); ++id)
    graph.values[id].shape = std::move((*single)[id]);
  return true;
}

}  // namespace inferry
