#ifndef INFERRY_ENGINE_TENSOR_STRING_ELEMENTS_H_
#define INFERRY_ENGINE_TENSOR_STRING_ELEMENTS_H_

#include <cstddef>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "engine/tensor/byte_spans.h"

namespace inferry {

// The raw form of a BYTES tensor: each element is its length in 4 little-endian bytes, and then its
// bytes.

std::string LengthPrefix(size_t length);
void AppendElement(absl::string_view element, std::string& raw);

// Returns nullopt if the tensor ends before the element does.
std::optional<ByteSpans> ReadElement(ByteSpanReader& raw);

std::string Concatenate(const ByteSpans& spans);
// The bytes in one piece. They are copied to `storage` only if they are in several.
absl::string_view Contiguous(const ByteSpans& spans, std::string& storage);

}  // namespace inferry

#endif  // INFERRY_ENGINE_TENSOR_STRING_ELEMENTS_H_
