#include "engine/import/tflite_reader.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/core/text.h"
#include "engine/import/tflite_names.h"

namespace inferry {
namespace {

std::string Describe(const tflite::Tensor& tensor) {
  return absl::StrCat("tensor ", Quoted(flatbuffers::GetString(tensor.name())));
}

absl::StatusOr<DType> ReadDType(const tflite::Tensor& tensor) {
  if (const std::optional<DType> dtype = TfliteDType(tensor.element_type())) return *dtype;
  return absl::UnimplementedError(absl::StrCat(
      "the element type ", TfliteTypeName(tensor.element_type()), " is not supported"));
}

Quantization ReadQuantization(const tflite::Quantization* stored) {
  Quantization result;
  if (stored == nullptr || Length(stored->scales()) == 0) return result;
  result.scales.assign(stored->scales()->begin(), stored->scales()->end());
  result.zero_points.resize(Length(stored->zero_points()));
  if (!result.zero_points.empty()) {
    // Writers do not always align 64-bit vectors.
    std::memcpy(result.zero_points.data(), stored->zero_points()->Data(),
                result.zero_points.size() * sizeof(int64_t));
  }
  result.axis = stored->axis();
  return result;
}

}  // namespace

TfliteReader::TfliteReader(absl::Span<const std::byte> file, const tflite::Model& model,
                           Graph& graph)
    : file_(file), model_(model), graph_(graph), value_of_tensor_(Length(subgraph().tensors())) {}

absl::StatusOr<const tflite::Tensor*> TfliteReader::FileTensor(int index) const {
  return Entry(subgraph().tensors(), index, "tensor");
}

absl::Status TfliteReader::DefineInput(int index) {
  ASSIGN_OR_RETURN(const tflite::Tensor* tensor, FileTensor(index));
  ASSIGN_OR_RETURN(const DType dtype, Annotate(ReadDType(*tensor), Describe(*tensor)));
  Shape shape = ToShape(Length(tensor->open_shape()) > 0 ? tensor->open_shape() : tensor->shape());
  RETURN_IF_ERROR(Annotate(CheckShape(shape), Describe(*tensor)));
  const ValueId id = graph_.AddValue({.dtype = dtype, .shape = std::move(shape)});
  RETURN_IF_ERROR(Define(index, id));
  graph_.inputs.push_back({graph_.values[id].name, id});
  return absl::OkStatus();
}

absl::Status TfliteReader::Define(int index, ValueId id) {
  ASSIGN_OR_RETURN(const tflite::Tensor* tensor, FileTensor(index));
  if (value_of_tensor_[index]) return InvalidArgument(Describe(*tensor), " is written twice");
  Value& value = graph_.values[id];
  if (TfliteDType(tensor->element_type()) != value.dtype) {
    return InvalidArgument(Describe(*tensor), " is declared as ",
                           TfliteTypeName(tensor->element_type()), " but computed as ",
                           NameOf(value.dtype));
  }
  value.name = Printable(flatbuffers::GetString(tensor->name()));
  value.quantization = ReadQuantization(tensor->quantization());
  value_of_tensor_[index] = id;
  return absl::OkStatus();
}

absl::StatusOr<ValueId> TfliteReader::Read(int index) {
  ASSIGN_OR_RETURN(const tflite::Tensor* tensor, FileTensor(index));
  if (!value_of_tensor_[index]) {
    ASSIGN_OR_RETURN(Tensor data, Annotate(ReadConstant(*tensor), Describe(*tensor)));
    RETURN_IF_ERROR(Define(index, graph_.AddConstant("", std::move(data))));
  }
  return *value_of_tensor_[index];
}

absl::StatusOr<Tensor> TfliteReader::ReadConstant(const tflite::Tensor& tensor) const {
  if (tensor.sparsity() != nullptr || tensor.external_buffer() != 0 || tensor.is_variable()) {
    return absl::UnimplementedError(
        absl::StrCat(tensor.is_variable()           ? "variable"
                     : tensor.sparsity() != nullptr ? "sparse"
                                                    : "externally stored",
                     " tensors are not supported; convert the model with plain constant weights"));
  }
  ASSIGN_OR_RETURN(const DType dtype, ReadDType(tensor));
  ASSIGN_OR_RETURN(const tflite::Buffer* buffer,
                   Entry(model_.buffers(), tensor.buffer(), "buffer"));
  ASSIGN_OR_RETURN(const absl::Span<const std::byte> bytes,
                   Bytes(buffer->data(), buffer->offset(), buffer->size()));
  const Shape shape = ToShape(tensor.shape());
  // An empty list, such as a scalar's shape or no axes, is the one tensor with a size of 0.
  if (bytes.empty() && shape == Shape{0} && dtype != DType::kFloat32) return Tensor(dtype, shape);
  if (bytes.empty()) return InvalidArgument("it has no data, and no earlier operator writes it");
  RETURN_IF_ERROR(CheckShape(shape));
  if (!IsKnown(shape) || bytes.size() != ByteCount(dtype, shape)) {
    return InvalidArgument("its ", bytes.size(), " bytes do not fit shape ", ToString(shape),
                           " of ", NameOf(dtype));
  }
  Tensor data(dtype, shape);
  std::ranges::copy(bytes, data.mutable_bytes().begin());
  return data;
}

absl::StatusOr<absl::Span<const std::byte>> TfliteReader::Bytes(
    const flatbuffers::Vector<uint8_t>* held, uint64_t offset, uint64_t size) const {
  if (offset <= 1) {
    if (held == nullptr) return absl::Span<const std::byte>();
    return absl::MakeConstSpan(reinterpret_cast<const std::byte*>(held->data()), held->size());
  }
  if (offset > file_.size() || size > file_.size() - offset) {
    return InvalidArgument("the file is cut short: it has ", file_.size(), " bytes and refers to ",
                           size, " at offset ", offset);
  }
  return file_.subspan(offset, size);
}

}  // namespace inferry
