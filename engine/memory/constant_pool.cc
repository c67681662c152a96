#include "engine/memory/constant_pool.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/tensor/batch_layout.h"

namespace inferry {

absl::StatusOr<PooledConstant> ConstantPool::Add(const Tensor& data) {
  return Add(data.bytes().size(),
             [data](std::byte* to) { std::copy_n(data.bytes().data(), data.bytes().size(), to); });
}

absl::StatusOr<PooledConstant> ConstantPool::Add(size_t bytes, Writer write) {
  const size_t own_bytes = std::exchange(bytes, RoundUp(bytes, kTensorAlignment));
  if (bytes + kBufferSlack > max_buffer_bytes_) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a constant needs ", bytes, " bytes and the device's buffers hold at most ",
                     max_buffer_bytes_));
  }
  if (buffer_bytes_.empty() || bytes > max_buffer_bytes_ - buffer_bytes_.back())
    buffer_bytes_.push_back(kBufferSlack);
  const PooledConstant place = {static_cast<int>(buffer_bytes_.size() - 1),
                                buffer_bytes_.back() - kBufferSlack};
  buffer_bytes_.back() += bytes;
  // The next entry overwrites the slack.
  entries_.push_back({place, [write = std::move(write), own_bytes, bytes](std::byte* to) {
                        write(to);
                        std::fill(to + own_bytes, to + bytes + kBufferSlack, std::byte{0});
                      }});
  return place;
}

}  // namespace inferry
