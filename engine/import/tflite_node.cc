#include "engine/import/tflite_node.h"

#include "absl/strings/str_cat.h"
#include "engine/core/text.h"

namespace inferry {

bool TfliteNode::HasInput(size_t position) const {
  return position < Length(op_.inputs()) && op_.inputs()->Get(position) != -1;
}

absl::StatusOr<ValueId> TfliteNode::Input(size_t position) {
  if (!HasInput(position)) return InvalidArgument("input ", position, " is missing");
  return reader_.Read(op_.inputs()->Get(position));
}

absl::StatusOr<Tensor> TfliteNode::ConstantInput(size_t position) {
  ASSIGN_OR_RETURN(const ValueId id, Input(position));
  const Value& value = graph().values[id];
  if (value.data) return *value.data;
  return absl::UnimplementedError(
      absl::StrCat("input ", position, ", ", Quoted(value.name), ", must be a constant"));
}

absl::StatusOr<Shape> TfliteNode::IntegerInput(size_t position) {
  ASSIGN_OR_RETURN(const Tensor list, ConstantInput(position));
  if (list.dtype() == DType::kInt32)
    return Shape(list.values<int32_t>().begin(), list.values<int32_t>().end());
  if (list.dtype() == DType::kInt64)
    return Shape(list.values<int64_t>().begin(), list.values<int64_t>().end());
  return InvalidArgument("input ", position, " has type ", NameOf(list.dtype()),
                         "; it must be INT32 or INT64");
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

absl::StatusOr<std::vector<uint8_t>> TfliteNode::CustomOptions() const {
  ASSIGN_OR_RETURN(
      const absl::Span<const std::byte> bytes,
      reader_.Bytes(op_.custom_options(), op_.custom_options_offset(), op_.custom_options_size()));
  const auto* first = reinterpret_cast<const uint8_t*>(bytes.data());
  return std::vector<uint8_t>(first, first + bytes.size());
}

absl::Status TfliteNode::Append(std::shared_ptr<const Operator> op, std::vector<ValueId> inputs) {
  ASSIGN_OR_RETURN(const std::vector<ValueId> outputs,
                   graph().AddNode(std::move(op), std::move(inputs)));
  if (Length(op_.outputs()) != outputs.size()) {
    return InvalidArgument("it has ", Length(op_.outputs()), " outputs and needs ", outputs.size());
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    RETURN_IF_ERROR(reader_.Define(op_.outputs()->Get(i), outputs[i]));
  }
  return absl::OkStatus();
}

}  // namespace inferry
