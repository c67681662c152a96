#ifndef INFERRY_ENGINE_GRAPH_SAMPLES_H_
#define INFERRY_ENGINE_GRAPH_SAMPLES_H_

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/graph/graph.h"

namespace inferry {

// Up to `count` sets of input shapes that the graph takes, and at least one. In each, all open axes
// of `shapes` have one of a few usual sizes, and no two sets have the same.
absl::StatusOr<std::vector<std::vector<Shape>>> SampleShapes(const Graph& graph,
                                                             const std::vector<Shape>& shapes,
                                                             size_t count);

// The graph's input shapes with `rows` for each open first axis.
std::vector<Shape> WithRows(const Graph& graph, int64_t rows);

}  // namespace inferry

#endif  // INFERRY_ENGINE_GRAPH_SAMPLES_H_
