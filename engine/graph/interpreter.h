#ifndef INFERRY_ENGINE_GRAPH_INTERPRETER_H_
#define INFERRY_ENGINE_GRAPH_INTERPRETER_H_

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/graph/graph.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// The reference interpreter: slow, and the ground truth for kernels.

// Runs one node, converting to and from its operator's domain.
void EvaluateNode(const Graph& graph, const Node& node, absl::Span<const Tensor> inputs,
                  absl::Span<Tensor> outputs);

// Constant-folds a node if all that it depends on is known and the graph's budget allows. Returns
// whether it did.
bool FoldNode(Graph& graph, const Node& node);

// Sees each node's results, and may replace them before later nodes read them.
using NodeObserver = std::function<void(int step, const Node& node, absl::Span<Tensor> results)>;

// Runs one item. Inputs and outputs are in the graph's order.
absl::StatusOr<std::vector<Tensor>> Interpret(const Graph& graph, absl::Span<const Tensor> inputs,
                                              const NodeObserver& observer = nullptr);

}  // namespace inferry

#endif  // INFERRY_ENGINE_GRAPH_INTERPRETER_H_
