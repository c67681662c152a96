#ifndef INFERRY_ENGINE_TENSOR_BYTE_SPANS_H_
#define INFERRY_ENGINE_TENSOR_BYTE_SPANS_H_

#include <algorithm>
#include <cstddef>
#include <vector>

#include "absl/types/span.h"

namespace inferry {

// A byte sequence scattered over the buffers that a transport read it into.
using ByteSpans = std::vector<absl::Span<const std::byte>>;

inline size_t TotalSize(const ByteSpans& pieces) {
  size_t size = 0;
  for (const auto& piece : pieces) size += piece.size();
  return size;
}

// Reads ByteSpans front to back. The spans must outlive the reader.
class ByteSpanReader {
 public:
  explicit ByteSpanReader(const ByteSpans& pieces) : rest_(pieces) {}

  // Calls `visit` on each span of the next `size` bytes. Returns false if fewer were left.
  template <typename Visit>
  bool Take(size_t size, Visit visit) {
    while (size > 0 && !AtEnd()) {
      const size_t count = std::min(size, current_.size());
      visit(current_.first(count));
      current_.remove_prefix(count);
      size -= count;
    }
    return size == 0;
  }

  bool AtEnd() {
    for (; current_.empty() && !rest_.empty(); rest_.remove_prefix(1)) current_ = rest_.front();
    return current_.empty();
  }

 private:
  absl::Span<const std::byte> current_;
  absl::Span<const ByteSpans::value_type> rest_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_TENSOR_BYTE_SPANS_H_
