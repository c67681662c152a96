#include "engine/graph/interpreter.h"

#include <algorithm>
#include <optional>

#include "engine/base/status_macros.h"
#include "engine/graph/planned.h"

namespace inferry {
namespace {

double StepsToEvaluate(const Graph& graph, const Node& node, absl::Span<const Tensor> inputs) {
  const auto size = [&](ValueId id) {
    return static_cast<double>(ElementCount(graph.values[id].shape));
  };
  double steps = size(node.outputs[0]) * node.op->StepsPerOutput(ShapesOf(inputs));
  for (const ValueId id : node.outputs) steps += size(id);
  // An operator that only moves elements does not visit the rest of its inputs.
  if (node.op->domain() == Domain::kStored) return steps;
  for (const ValueId id : node.inputs) steps += size(id);
  return steps;
}

// A node that fails is not folded, so that Resolve reports it.
bool FailsOnItsOperand(const Graph& graph, const Node& node) {
  if (!node.op->checks_operand() || graph.IsCheckedAtRun(node)) return false;
  const Value& operand = graph.values[node.inputs[1]];
  return !node.op
              ->CheckOperand({graph.values[node.inputs[0]].shape, operand.shape},
                             graph.NumbersOf(node.inputs[1]), operand.type().zero_point())
              .ok();
}

}  // namespace

void EvaluateNode(const Graph& graph, const Node& node, absl::Span<const Tensor> inputs,
                  absl::Span<Tensor> outputs) {
  if (std::ranges::all_of(ShapesOf(outputs), IsEmpty)) return;
  const Domain domain = graph.DomainOf(node);
  if (domain == Domain::kStored) return node.op->Evaluate(inputs, outputs);
  const DType dtype = domain == Domain::kInteger ? DType::kInt64 : DType::kFloat32;
  std::vector<Tensor> operands;
  std::vector<Tensor> results;
  operands.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    operands.push_back(domain == Domain::kInteger
                           ? ToIntegers(inputs[i])
                           : ToFloats(inputs[i], graph.values[node.inputs[i]].quantization));
  }
  for (const Tensor& output : outputs)
    results.push_back(output.dtype() == dtype ? output : Tensor(dtype, output.shape()));
  node.op->Evaluate(operands, absl::MakeSpan(results));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].dtype() == dtype) continue;
    if (domain == Domain::kInteger) {
      StoreIntegers(results[i], outputs[i]);
    } else {
      StoreFloats(results[i], graph.values[node.outputs[i]].quantization, outputs[i]);
    }
  }
}

bool FoldNode(Graph& graph, const Node& node) {
  if (FailsOnItsOperand(graph, node)) return false;
  if (node.is_planned) {
    Value& value = graph.values[node.outputs[0]];
    if (!IsFullyKnown(*value.planned)) return false;
    value.data = FromDoubles(value.dtype, value.shape, *value.planned);
    value.is_constant = true;
    value.planned.reset();
    return true;
  }
  if (node.bind) return false;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  for (const ValueId id : node.inputs) {
    if (!graph.values[id].is_constant) return false;
    inputs.push_back(*graph.values[id].data);
  }
  for (const ValueId id : node.outputs) {
    if (!IsKnown(graph.values[id].shape)) return false;
  }
  if (!graph.budget.Spend(StepsToEvaluate(graph, node, inputs))) return false;
  for (const ValueId id : node.outputs) {
    Value& value = graph.values[id];
    value.is_constant = true;
    outputs.push_back(value.data.emplace(value.dtype, value.shape));
  }
  EvaluateNode(graph, node, inputs, absl::MakeSpan(outputs));
  return true;
}

absl::StatusOr<std::vector<Tensor>> Interpret(const Graph& graph, absl::Span<const Tensor> inputs,
                                              const NodeObserver& observer) {
  std::vector<std::optional<Tensor>> tensors;
  tensors.reserve(graph.values.size());
  for (const Value& value : graph.values) tensors.push_back(value.data);
  std::vector<Shape> input_shapes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    tensors[graph.inputs[i].value] = inputs[i];
    input_shapes.push_back(inputs[i].shape());
  }
  ASSIGN_OR_RETURN(const Resolution resolution, graph.Resolve(input_shapes));

  for (int step = 0; step < std::ssize(graph.nodes); ++step) {
    const Node node = graph.Bound(step, resolution);
    if (node.is_planned) {
      const ValueId id = node.outputs[0];
      tensors[id] =
          FromDoubles(graph.values[id].dtype, resolution.shapes[id], resolution.planned.at(id));
      continue;
    }
    std::vector<Tensor> operands;
    std::vector<Tensor> results;
    operands.reserve(node.inputs.size());
    results.reserve(node.outputs.size());
    for (const ValueId id : node.inputs) operands.push_back(*tensors[id]);
    for (const ValueId id : node.outputs)
      results.emplace_back(graph.values[id].dtype, resolution.shapes[id]);
    EvaluateNode(graph, node, operands, absl::MakeSpan(results));
    if (observer) observer(step, node, absl::MakeSpan(results));
    for (size_t i = 0; i < results.size(); ++i) tensors[node.outputs[i]] = results[i];
  }

  std::vector<Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Port& output : graph.outputs) outputs.push_back(*tensors[output.value]);
  return outputs;
}

}  // namespace inferry
