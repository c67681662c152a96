#include "engine/tensor/string_elements.h"

#include <cstdint>

#include "absl/strings/str_cat.h"
#include "engine/base/file.h"

namespace inferry {

std::string LengthPrefix(size_t length) {
  const auto word = static_cast<uint32_t>(length);
  return {reinterpret_cast<const char*>(&word), sizeof(word)};
}

void AppendElement(absl::string_view element, std::string& raw) {
  absl::StrAppend(&raw, LengthPrefix(element.size()), element);
}

std::optional<ByteSpans> ReadElement(ByteSpanReader& raw) {
  uint32_t length = 0;
  auto* next = reinterpret_cast<std::byte*>(&length);
  ByteSpans element;
  if (raw.Take(sizeof(length), [&](auto part) { next = std::ranges::copy(part, next).out; }) &&
      raw.Take(length, [&](auto part) { element.push_back(part); }))
    return element;
  return std::nullopt;
}

std::string Concatenate(const ByteSpans& spans) {
  std::string bytes;
  bytes.reserve(TotalSize(spans));
  for (const auto& span : spans) absl::StrAppend(&bytes, AsChars(span));
  return bytes;
}

absl::string_view Contiguous(const ByteSpans& spans, std::string& storage) {
  if (spans.size() == 1) return AsChars(spans[0]);
  storage = Concatenate(spans);
  return storage;
}

}  // namespace inferry
