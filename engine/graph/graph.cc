#include "engine/graph/graph.h"

#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"

namespace inferry {
namespace {

absl::StatusOr<std::vector<Shape>> CheckedOutputShapes(const Operator& op,
                                                       absl::Span<const Shape> inputs) {
  ASSIGN_OR_RETURN(std::vector<Shape> outputs, op.InferShapes(inputs));
  for (const Shape& shape : outputs) RETURN_IF_ERROR(CheckShape(shape));
  return outputs;
}

}  // namespace

ValueId Graph::AddValue(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::AddConstant(std::string name, Tensor data) {
  Value value{
      .name = std::move(name), .dtype = data.dtype(), .shape = data.shape(), .is_constant = true};
  value.data = std::move(data);
  return AddValue(std::move(value));
}

absl::StatusOr<std::vector<ValueId>> Graph::AddNode(std::shared_ptr<const Operator> op,
                                                    std::vector<ValueId> node_inputs) {
  std::vector<Shape> input_shapes;
  input_shapes.reserve(node_inputs.size());
  for (const ValueId id : node_inputs) input_shapes.push_back(values[id].shape);
  ASSIGN_OR_RETURN(std::vector<Shape> output_shapes, CheckedOutputShapes(*op, input_shapes));
  const DType dtype = values[node_inputs[0]].dtype;
  Node& node = nodes.emplace_back(Node{.op = std::move(op), .inputs = std::move(node_inputs)});
  for (Shape& shape : output_shapes) {
    node.outputs.push_back(AddValue({.dtype = dtype, .shape = std::move(shape)}));
  }
  return node.outputs;
}

std::vector<Shape> Graph::InputShapes() const {
  std::vector<Shape> shapes;
  shapes.reserve(inputs.size());
  for (const Port& input : inputs) shapes.push_back(values[input.value].shape);
  return shapes;
}

absl::StatusOr<std::vector<Shape>> Graph::InferShapes(absl::Span<const Shape> input_shapes) const {
  std::vector<Shape> shapes;
  shapes.reserve(values.size());
  for (const Value& value : values) shapes.push_back(value.shape);
  for (size_t i = 0; i < inputs.size(); ++i) {
    RETURN_IF_ERROR(CheckShape(input_shapes[i]));
    shapes[inputs[i].value] = input_shapes[i];
  }
  for (const Node& node : nodes) {
    const auto results = CheckedOutputShapes(*node.op, Select(shapes, node.inputs));
    if (!results.ok()) return Annotate(results.status(), Describe(node));
    for (size_t i = 0; i < node.outputs.size(); ++i) shapes[node.outputs[i]] = (*results)[i];
  }
  return shapes;
}

std::vector<ValueId> Graph::StorageOwners() const {
  std::vector<ValueId> owners(values.size());
  std::iota(owners.begin(), owners.end(), 0);
  for (const Node& node : nodes) {
    if (node.op->placement() == Placement::kAlias) owners[node.outputs[0]] = owners[node.inputs[0]];
  }
  return owners;
}

std::string Graph::Describe(const Node& node) const {
  return absl::StrCat(node.op->name(), " ", Quoted(values[node.outputs[0]].name));
}

}  // namespace inferry
