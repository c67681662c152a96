#ifndef INFERRY_ENGINE_GRAPH_PLANNED_H_
#define INFERRY_ENGINE_GRAPH_PLANNED_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/graph/graph.h"

namespace inferry {

// Arithmetic on shapes. Exporters write it into a model as chains of operators on short lists of
// integers. Those run on the host when a shape is planned, and as far as they can at load.

using NumbersLookup = absl::FunctionRef<Numbers(ValueId)>;

// Fails for a value that is neither planned nor a small constant.
absl::Status CheckSetting(const Value& value);

absl::StatusOr<OperatorPtr> BindSettings(const Node& node, NumbersLookup numbers_of);

// Once all of a node's settings are constants, its operator is final.
void DropSettledBinder(const Graph& graph, Node& node);

// Whether a node is small, depends on a shape, and depends on no request's data.
bool CanBePlanned(const Graph& graph, const Node& node);

// The output of a planned node. An element stays unsettled only if it depends on one that is.
Numbers EvaluatePlanned(const Graph& graph, const Node& node, absl::Span<const Shape> input_shapes,
                        NumbersLookup numbers_of);

bool IsSettled(const Numbers& numbers);

}  // namespace inferry

#endif  // INFERRY_ENGINE_GRAPH_PLANNED_H_
