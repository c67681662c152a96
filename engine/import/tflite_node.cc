#include "engine/import/tflite_node.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "engine/core/text.h"
#include "engine/graph/interpreter.h"
#include "engine/ops/conv.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/reshape.h"

namespace inferry {

absl::StatusOr<Clamp> ReadClamp(tflite::Activation activation) {
  switch (activation) {
    case tflite::Activation::NONE:
      return Clamp{};
    case tflite::Activation::RELU:
      return Clamp{.low = 0};
    case tflite::Activation::RELU_N1_TO_1:
      return Clamp{-1, 1};
    case tflite::Activation::RELU6:
      return Clamp{0, 6};
    default:
      // LiteRT's kernels drop a fused TANH without a word, so there is no agreed answer.
      return absl::UnimplementedError(absl::StrCat(
          "the fused activation ", tflite::EnumNameActivation(activation), " (",
          static_cast<int>(activation), ") is not supported; make it an operator of its own"));
  }
}

absl::StatusOr<AxisSet> ResolveAxes(const Shape& listed, const Shape& shape) {
  AxisSet axes;
  for (const int64_t axis : listed) {
    ASSIGN_OR_RETURN(const int resolved, ResolveAxis(axis, shape));
    axes.set(resolved);
  }
  return axes;
}

Tensor WholeTensor(DType dtype, const Shape& shape, absl::Span<const int64_t> values) {
  Tensor wholes(DType::kInt64, shape);
  std::ranges::copy(values, wholes.mutable_values<int64_t>().begin());
  Tensor result(dtype, shape);
  StoreWholes(wholes, result);
  return result;
}

bool TfliteNode::HasInput(size_t position) const {
  return position < input_count() && op_.inputs()->Get(position) != -1;
}

absl::StatusOr<ValueId> TfliteNode::Input(size_t position) {
  if (!HasInput(position)) return InvalidArgument("input ", position, " is missing");
  return reader_.Read(op_.inputs()->Get(position));
}

absl::StatusOr<std::vector<ValueId>> TfliteNode::Inputs(size_t count) {
  std::vector<ValueId> inputs(std::max<size_t>(count, 1));
  for (size_t i = 0; i < inputs.size(); ++i) {
    ASSIGN_OR_RETURN(inputs[i], Input(i));
  }
  return inputs;
}

absl::StatusOr<Tensor> TfliteNode::ConstantInput(size_t position) {
  ASSIGN_OR_RETURN(const ValueId id, Input(position));
  const Value& value = graph().values[id];
  if (value.data) return *value.data;
  return absl::UnimplementedError(
      absl::StrCat("input ", position, ", ", Quoted(value.name),
                   ", depends on the request; it must follow from constants and fixed shapes"));
}

absl::StatusOr<Shape> TfliteNode::IntegerInput(size_t position, std::optional<size_t> count) {
  ASSIGN_OR_RETURN(const Tensor list, ConstantInput(position));
  if (!IsIntegral(list.dtype()))
    return InvalidArgument("input ", position, " has type ", NameOf(list.dtype()),
                           "; it must hold integers");
  const Tensor wholes = ToWholes(list);
  Shape values(wholes.values<int64_t>().begin(), wholes.values<int64_t>().end());
  if (count && values.size() != *count)
    return InvalidArgument("input ", position, " has ", values.size(), " values and needs ",
                           *count);
  // Anything beyond means "to the end" or is refused later. Sums and products then cannot overflow.
  for (int64_t& value : values) value = std::clamp<int64_t>(value, INT32_MIN, INT32_MAX);
  return values;
}

absl::StatusOr<int> TfliteNode::AxisInput(size_t position, const Shape& shape) {
  ASSIGN_OR_RETURN(const Shape axis, IntegerInput(position, 1));
  return ResolveAxis(axis[0], shape);
}

absl::StatusOr<int64_t> TfliteNode::InputChannels() {
  ASSIGN_OR_RETURN(const ValueId input, Input(0));
  ASSIGN_OR_RETURN(const tflite::Tensor* stored, reader_.FileTensor(op_.inputs()->Get(0)));
  for (const Shape& candidate : {shape(input), ToShape(stored->shape())}) {
    if (!candidate.empty() && candidate.back() > 0) return candidate.back();
  }
  return InvalidArgument("the input has shape ", ToString(shape(input)),
                         "; it needs a fixed number of channels");
}

absl::StatusOr<ElementType> TfliteNode::OutputType(size_t position) const {
  if (position >= output_count()) return InvalidArgument("output ", position, " is missing");
  return reader_.DeclaredType(op_.outputs()->Get(position));
}

absl::StatusOr<std::vector<uint8_t>> TfliteNode::CustomOptions() const {
  ASSIGN_OR_RETURN(
      const absl::Span<const std::byte> bytes,
      reader_.Bytes(op_.custom_options(), op_.custom_options_offset(), op_.custom_options_size()));
  const auto* first = reinterpret_cast<const uint8_t*>(bytes.data());
  return std::vector<uint8_t>(first, first + bytes.size());
}

absl::StatusOr<ValueId> TfliteNode::Convert(ValueId value, const ElementType& to) {
  if (type(value) == to) return value;
  return Add(Elementwise(kIdentity), {value}, to);
}

absl::StatusOr<ValueId> TfliteNode::Relabel(ValueId value, const ElementType& to) {
  if (type(value) == to) return value;
  return Add(Unsqueeze({}), {value}, to);
}

absl::Status TfliteNode::EmitConverted(ValueId value) {
  ASSIGN_OR_RETURN(const ElementType output_type, OutputType());
  ASSIGN_OR_RETURN(const ValueId converted, Convert(value, output_type));
  return EmitSame(converted);
}

absl::Status TfliteNode::EmitSame(ValueId value) {
  ASSIGN_OR_RETURN(const ElementType output_type, OutputType());
  // A value that is a tensor of the file already needs an alias, to have both names.
  if (reader_.IsTensor(value) || type(value) != output_type) return Emit(Unsqueeze({}), {value});
  return Define(0, value);
}

absl::StatusOr<std::vector<ValueId>> TfliteNode::Append(std::shared_ptr<const Operator> op,
                                                        std::vector<ValueId> inputs,
                                                        absl::Span<const ElementType> types) {
  // Only the quantized convolutions' kernels know scales per channel, and no kernel reads FP16.
  const bool is_weighted = dynamic_cast<const Conv*>(op.get()) != nullptr ||
                           dynamic_cast<const Dense*>(op.get()) != nullptr;
  for (size_t i = is_weighted ? inputs.size() : 0; i < inputs.size(); ++i) {
    const Value& value = graph().values[inputs[i]];
    if (value.data && op->domain() != Domain::kStored &&
        (value.type().is_per_axis() || value.dtype == DType::kFloat16)) {
      inputs[i] = graph().AddConstant("", ToReals(*value.data, value.quantization));
    }
  }
  ASSIGN_OR_RETURN(std::vector<ValueId> outputs,
                   graph().AddNode(std::move(op), std::move(inputs), types));
  if (FoldNode(graph(), graph().nodes.back())) graph().nodes.pop_back();
  return outputs;
}

absl::Status TfliteNode::Define(size_t position, ValueId value) {
  if (position >= output_count()) return InvalidArgument("output ", position, " is missing");
  return reader_.Define(op_.outputs()->Get(position), value);
}

}  // namespace inferry
