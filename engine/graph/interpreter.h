#ifndef INFERRY_ENGINE_GRAPH_INTERPRETER_H_
#define INFERRY_ENGINE_GRAPH_INTERPRETER_H_

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/core/tensor.h"
#include "engine/graph/graph.h"

namespace inferry {

// The operators' references on tensors as the graph stores them: slow, and the yardstick for
// kernels.

// Runs one node, converting to and from its operator's domain.
void EvaluateNode(const Graph& graph, const Node& node, absl::Span<const Tensor> inputs,
                  absl::Span<Tensor> outputs);

// Makes a node's outputs constants if all of its inputs are. Returns whether it did.
bool FoldNode(Graph& graph, const Node& node);

// Runs one item. Inputs and outputs are in the graph's order.
absl::StatusOr<std::vector<Tensor>> Interpret(const Graph& graph, absl::Span<const Tensor> inputs);

}  // namespace inferry

#endif  // INFERRY_ENGINE_GRAPH_INTERPRETER_H_
