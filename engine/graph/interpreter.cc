#include "engine/graph/interpreter.h"

#include <optional>

#include "engine/core/status_macros.h"

namespace inferry {

absl::StatusOr<std::vector<Tensor>> Interpret(const Graph& graph, absl::Span<const Tensor> inputs) {
  std::vector<std::optional<Tensor>> tensors;
  tensors.reserve(graph.values.size());
  for (const Value& value : graph.values) tensors.push_back(value.data);
  std::vector<Shape> input_shapes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    tensors[graph.inputs[i].value] = inputs[i];
    input_shapes.push_back(inputs[i].shape());
  }
  ASSIGN_OR_RETURN(const std::vector<Shape> shapes, graph.InferShapes(input_shapes));

  for (const Node& node : graph.nodes) {
    std::vector<Tensor> operands;
    std::vector<Tensor> results;
    for (const ValueId id : node.inputs) operands.push_back(*tensors[id]);
    for (const ValueId id : node.outputs) {
      results.push_back(tensors[id].emplace(graph.values[id].dtype, shapes[id]));
    }
    node.op->Evaluate(operands, absl::MakeSpan(results));
  }

  std::vector<Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Port& output : graph.outputs) outputs.push_back(*tensors[output.value]);
  return outputs;
}

}  // namespace inferry
