#ifndef INFERRY_ENGINE_GRAPH_INTERPRETER_H_
#define INFERRY_ENGINE_GRAPH_INTERPRETER_H_

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/core/tensor.h"
#include "engine/graph/graph.h"

namespace inferry {

// Runs one item on the operators' references: slow, and the yardstick for kernels. Inputs and
// outputs are in the graph's order.
absl::StatusOr<std::vector<Tensor>> Interpret(const Graph& graph, absl::Span<const Tensor> inputs);

}  // namespace inferry

#endif  // INFERRY_ENGINE_GRAPH_INTERPRETER_H_
