#include "engine/import/graph_writer.h"

#include "engine/graph/interpreter.h"
#include "engine/graph/planned.h"
#include "engine/ops/conv.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/gather.h"
#include "engine/ops/generate.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reshape.h"

namespace inferry {

absl::StatusOr<Shape> SizesOf(const Numbers& setting, size_t count) {
  if (setting.size() == count) return ToSizes(setting);
  return InvalidArgument("a list has ", setting.size(), " values and needs ", count);
}

absl::StatusOr<std::vector<ValueId>> GraphWriter::Append(Node node,
                                                         absl::Span<const ElementType> types) {
  // Only the quantized convolution kernels support per-channel scales.
  const bool widens =
      node.op != nullptr && EpilogueOf(*node.op) == nullptr && node.op->domain() != Domain::kStored;
  for (ValueId& id : node.inputs) {
    const Value& value = graph_.values[id];
    RETURN_IF_ERROR(graph_.budget.status());
    if (widens && value.data && (value.type().is_per_axis() || value.dtype == DType::kFloat16))
      id = graph_.AddConstant("", ToFloats(*value.data, value.quantization));
  }
  ASSIGN_OR_RETURN(std::vector<ValueId> outputs, graph_.AddNode(std::move(node), types));
  if (FoldNode(graph_, graph_.nodes.back())) graph_.nodes.pop_back();
  RETURN_IF_ERROR(graph_.budget.status());
  return outputs;
}

Operand GraphWriter::AppendOne(Node node, const Operands& inputs, const Operands& settings,
                               const std::optional<ElementType>& type) {
  for (const Operand& input : inputs) {
    ASSIGN_OR_RETURN(node.inputs.emplace_back(), input);
  }
  for (const Operand& setting : settings) {
    ASSIGN_OR_RETURN(node.settings.emplace_back(), setting);
  }
  ASSIGN_OR_RETURN(const std::vector<ValueId> outputs,
                   Append(std::move(node), type ? std::vector{*type} : std::vector<ElementType>()));
  return outputs[0];
}

ValueId GraphWriter::Constant(DType dtype, const Shape& shape, absl::Span<const double> numbers) {
  return graph_.AddConstant("", FromDoubles(dtype, shape, numbers));
}

Operand GraphWriter::Apply(const ScalarFunction& function, const Operands& inputs, Clamp clamp) {
  return Add(Elementwise(function, clamp), inputs);
}

Operand GraphWriter::Convert(const Operand& value, const ElementType& to) {
  return value.ok() && type(*value) == to ? value : Add(Elementwise(kIdentity), {value}, to);
}

Operand GraphWriter::Relabel(const Operand& value, const ElementType& to) {
  return value.ok() && type(*value) == to ? value : Add(Unsqueeze({}), {value}, to);
}

Operand GraphWriter::Reorder(const Operand& value, const Shape& order) {
  ASSIGN_OR_RETURN(const ValueId id, value);
  ElementType given = type(id);
  if (!given.is_per_axis()) return Add(Transpose(order), {id});
  ASSIGN_OR_RETURN(const ValueId result, Add(Transpose(order), {id}, ElementType{given.dtype}));
  given.quantization.axis = static_cast<int>(Inverse(order)[given.quantization.axis]);
  graph_.values[result].quantization = given.quantization;
  return result;
}

Operand GraphWriter::MoveAxis(const Operand& value, int from, int to) {
  ASSIGN_OR_RETURN(const ValueId id, value);
  ASSIGN_OR_RETURN(from, ResolveAxis(from, shape(id)));
  ASSIGN_OR_RETURN(to, ResolveAxis(to, shape(id)));
  return from == to ? id : Reorder(id, MovingAxis(rank(id), from, to));
}

Operand GraphWriter::ShapeOf(const Operand& value, DType dtype) {
  return Add(inferry::ShapeOf(), {value}, ElementType{dtype});
}

Operand GraphWriter::SizeOf(const Operand& value, int axis) {
  return Add(Gather::AlongAxis(0, 0).CountingFromTheEnd(),
             {ShapeOf(value), Scalar(axis, DType::kInt64)});
}

Operand GraphWriter::List(const Operands& numbers) {
  Operands entries;
  for (const Operand& number : numbers) entries.push_back(Add(Reshape({1}), {number}));
  return Add(Concat(0), entries);
}

Operand GraphWriter::ReshapeTo(const Operand& value, const Operand& target) {
  const auto make = [](absl::Span<const Numbers> settings) -> absl::StatusOr<Reshape> {
    return Reshape(ToSizes(settings[0]));
  };
  return AddBound(make, {value}, {target});
}

Operand GraphWriter::BroadcastTo(const Operand& value, const Operand& target) {
  const auto make = [](absl::Span<const Numbers> settings) -> absl::StatusOr<Broadcast> {
    return Broadcast(ToSizes(settings[0]));
  };
  return AddBound(make, {value}, {target});
}

Operand GraphWriter::TileBy(const Operand& value, const Operand& times) {
  ASSIGN_OR_RETURN(ValueId result, value);
  ASSIGN_OR_RETURN(const ValueId list, times);
  RETURN_IF_ERROR(CheckSetting(graph_.values[list]));
  ASSIGN_OR_RETURN(const Shape known, SizesOf(graph_.NumbersOf(list), rank(result)));
  for (int axis = Rank(known) - 1; axis >= 0; --axis) {
    if (known[axis] == 1) continue;
    const auto make = [axis](absl::Span<const Numbers> settings) -> absl::StatusOr<Tile> {
      return Tile(axis, ToSizes(settings[0])[axis]);
    };
    ASSIGN_OR_RETURN(result, AddBound(make, {result}, {list}));
  }
  return result;
}

Operand GraphWriter::Range(const Operand& start, const Operand& end, const Operand& step,
                           DType dtype) {
  const auto make = [dtype](absl::Span<const Numbers> settings) -> absl::StatusOr<Generate> {
    for (const Numbers& bound : settings) RETURN_IF_ERROR(SizesOf(bound, 1).status());
    return Generate::Range(settings[0][0], settings[1][0], settings[2][0], !IsIntegral(dtype));
  };
  return AddBound(make, {}, {start, end, step}, ElementType{dtype});
}

}  // namespace inferry
