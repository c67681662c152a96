#ifndef INFERRY_ENGINE_SESSION_ARENA_H_
#define INFERRY_ENGINE_SESSION_ARENA_H_

#include <cstddef>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "engine/memory/arena_planner.h"
#include "engine/opencl/device.h"

namespace inferry {

// The buffers for activations. They keep nothing from one run to the next, so sessions that run one
// at a time can share them.
class Arena {
 public:
  // With `zeroes`, new buffers are filled with zeros.
  absl::Status Grow(Device& device, const ArenaPlan& plan, size_t scratch_bytes, bool zeroes);
  // Takes those of another arena's buffers that are larger.
  void Absorb(Arena& other);
  void Free() {
    buffers_.clear();
    scratch_ = Buffer();
  }

  const std::vector<Buffer>& buffers() const { return buffers_; }
  const Buffer& scratch() const { return scratch_; }
  size_t bytes() const;
  // The most that a plan has needed since the last call.
  size_t TakePeak() { return std::exchange(peak_bytes_, 0); }

 private:
  std::vector<Buffer> buffers_;
  Buffer scratch_;  // The CPU kernels' own memory.
  size_t peak_bytes_ = 0;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_SESSION_ARENA_H_
