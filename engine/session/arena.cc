#include "engine/session/arena.h"

#include <algorithm>

#include "engine/base/status_macros.h"
#include "engine/tensor/batch_layout.h"

namespace inferry {

absl::Status Arena::Grow(Device& device, const ArenaPlan& plan, size_t scratch_bytes, bool zeroes) {
  buffers_.resize(std::max(buffers_.size(), plan.buffer_bytes.size()));
  for (size_t i = 0; i < plan.buffer_bytes.size(); ++i) {
    const size_t bytes = plan.buffer_bytes[i] + kBufferSlack;
    if (buffers_[i].size() >= bytes) continue;
    buffers_[i] = Buffer();  // Free first, to lower the peak.
    ASSIGN_OR_RETURN(buffers_[i], device.Allocate(bytes));
    if (!zeroes) continue;
    RETURN_IF_ERROR(
        device.Fill(buffers_[i], [&](std::byte* data) { std::fill_n(data, bytes, std::byte{0}); }));
  }
  if (scratch_.size() < scratch_bytes) {
    scratch_ = Buffer();
    ASSIGN_OR_RETURN(scratch_, device.Allocate(scratch_bytes));
  }
  peak_bytes_ = std::max<size_t>(peak_bytes_, plan.planned_bytes + scratch_bytes);
  return absl::OkStatus();
}

void Arena::Absorb(Arena& other) {
  if (other.scratch_.size() > scratch_.size()) std::swap(scratch_, other.scratch_);
  buffers_.resize(std::max(buffers_.size(), other.buffers_.size()));
  for (size_t i = 0; i < other.buffers_.size(); ++i) {
    if (other.buffers_[i].size() > buffers_[i].size()) std::swap(buffers_[i], other.buffers_[i]);
  }
}

size_t Arena::bytes() const {
  size_t bytes = scratch_.size();
  for (const Buffer& buffer : buffers_) bytes += buffer.size();
  return bytes;
}

}  // namespace inferry
