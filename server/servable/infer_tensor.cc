#include "server/servable/infer_tensor.h"

#include <memory>
#include <utility>

#include "engine/base/file.h"
#include "engine/tensor/string_elements.h"

namespace inferry {

using SharedString = std::shared_ptr<std::string>;

InferTensor InferTensor::Of(std::string name, const Tensor& tensor) {
  return {std::move(name), tensor.dtype(), tensor.shape(), {tensor.bytes()}, tensor};
}

InferTensor InferTensor::OfString(std::string name, absl::string_view element) {
  InferTensor tensor = {std::move(name), kBytes, {1}};
  std::string raw;
  AppendElement(element, raw);
  tensor.Adopt(std::move(raw));
  return tensor;
}

void InferTensor::Adopt(std::string raw) {
  auto text = std::make_shared<std::string>(std::move(raw));
  data = {AsBytes(*text)};
  owner = std::move(text);
}

void InferTensor::BorrowElements(absl::Span<const absl::string_view> elements) {
  std::string prefixes;
  for (const absl::string_view element : elements) prefixes += LengthPrefix(element.size());
  Adopt(std::move(prefixes));
  const absl::Span<const std::byte> all = std::exchange(data, {})[0];
  for (size_t i = 0; i < elements.size(); ++i) {
    const size_t width = all.size() / elements.size();
    data.insert(data.end(), {all.subspan(i * width, width), AsBytes(elements[i])});
  }
}

std::string InferTensor::TakeData() {
  const ByteSpans spans = std::exchange(data, {});
  const SharedString* text = std::any_cast<SharedString>(&owner);
  if (text != nullptr && text->use_count() == 1 && spans.size() == 1) return std::move(**text);
  return Concatenate(spans);
}

Tensor InferTensor::AsTensor() const {
  return {dtype.value_or(DType::kUint8), shape, const_cast<std::byte*>(data[0].data())};
}

std::optional<ByteSpans> InferTensor::OnlyElement() const {
  ByteSpanReader reader(data);
  std::optional<ByteSpans> element = is_bytes() ? ReadElement(reader) : std::nullopt;
  return reader.AtEnd() ? element : std::nullopt;
}

}  // namespace inferry
