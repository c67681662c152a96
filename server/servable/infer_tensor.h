#ifndef INFERRY_SERVER_SERVABLE_INFER_TENSOR_H_
#define INFERRY_SERVER_SERVABLE_INFER_TENSOR_H_

#include <any>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "engine/tensor/byte_spans.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// A tensor of a request or a response. It owns its bytes, or points into a transport's buffers.
struct InferTensor {
  static constexpr std::nullopt_t kBytes = std::nullopt;

  static InferTensor Of(std::string name, const Tensor& tensor);
  // A BYTES tensor of shape [1].
  static InferTensor OfString(std::string name, absl::string_view element);

  bool is_bytes() const { return !dtype.has_value(); }

  // Makes `raw` the tensor's own data.
  void Adopt(std::string raw);
  // Points to the elements of a BYTES tensor, which must outlive it.
  void BorrowElements(absl::Span<const absl::string_view> elements);
  // Empties the tensor. Adopted bytes are moved, not copied.
  std::string TakeData();

  // A view of a numeric tensor whose data is aligned and in one piece, as in a response.
  Tensor AsTensor() const;
  // Nullopt unless this is a BYTES tensor with exactly one element.
  std::optional<ByteSpans> OnlyElement() const;

  std::string name;
  std::optional<DType> dtype;  // kBytes for BYTES, whose `data` is as string_elements.h says.
  Shape shape;
  ByteSpans data;
  std::any owner;  // Keeps `data` alive, unless that is borrowed.
};

}  // namespace inferry

#endif  // INFERRY_SERVER_SERVABLE_INFER_TENSOR_H_
