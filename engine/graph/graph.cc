#include "engine/graph/graph.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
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

absl::Status CheckTypes(const Operator& op, absl::Span<const DType> inputs,
                        absl::Span<const ElementType> output_types) {
  std::vector<DType> outputs;
  bool suits = op.domain() == Domain::kStored || std::ranges::count(inputs, DType::kComplex64) == 0;
  for (const ElementType& type : output_types) {
    outputs.push_back(type.dtype);
    if (type.is_per_axis())
      return absl::UnimplementedError("only constants can be quantized per channel");
    suits &= op.domain() == Domain::kStored ||
             (type.dtype != DType::kComplex64 && type.dtype != DType::kFloat16);
  }
  if (suits && op.TakesTypes(inputs, outputs)) return absl::OkStatus();
  const auto name = [](std::string* out, DType dtype) { absl::StrAppend(out, NameOf(dtype)); };
  return absl::UnimplementedError(absl::StrCat(op.name(), " cannot make ",
                                               absl::StrJoin(outputs, ", ", name), " of ",
                                               absl::StrJoin(inputs.subspan(0, 4), ", ", name)));
}

}  // namespace

ValueId Graph::AddValue(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::AddConstant(std::string name, Tensor data, Quantization quantization) {
  Value value{.name = std::move(name),
              .dtype = data.dtype(),
              .shape = data.shape(),
              .quantization = std::move(quantization),
              .is_constant = true};
  value.data = std::move(data);
  return AddValue(std::move(value));
}

absl::StatusOr<std::vector<ValueId>> Graph::AddNode(std::shared_ptr<const Operator> op,
                                                    std::vector<ValueId> node_inputs,
                                                    absl::Span<const ElementType> output_types) {
  std::vector<Shape> input_shapes;
  std::vector<DType> input_dtypes;
  for (const ValueId id : node_inputs) {
    input_shapes.push_back(values[id].shape);
    input_dtypes.push_back(values[id].dtype);
    RETURN_IF_ERROR(CheckShape(input_shapes.back()));
  }
  ASSIGN_OR_RETURN(std::vector<Shape> output_shapes, CheckedOutputShapes(*op, input_shapes));
  std::vector<ElementType> types(output_types.begin(), output_types.end());
  if (types.empty()) types.assign(output_shapes.size(), values[node_inputs[0]].type());
  if (types.size() != output_shapes.size())
    return InvalidArgument("it has ", types.size(), " outputs and needs ", output_shapes.size());
  RETURN_IF_ERROR(CheckTypes(*op, input_dtypes, types));

  Node& node = nodes.emplace_back(Node{.op = std::move(op), .inputs = std::move(node_inputs)});
  for (size_t i = 0; i < types.size(); ++i) {
    node.outputs.push_back(AddValue({.dtype = types[i].dtype,
                                     .shape = output_shapes[i],
                                     .quantization = types[i].quantization}));
  }
  return node.outputs;
}

Domain Graph::DomainOf(const Node& node) const {
  const auto is_whole = [&](ValueId id) { return values[id].type().is_whole(); };
  const bool all_whole =
      std::ranges::all_of(node.inputs, is_whole) && !values[node.outputs[0]].type().is_quantized();
  return node.op->domain() == Domain::kWhole && !all_whole ? Domain::kReal : node.op->domain();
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
