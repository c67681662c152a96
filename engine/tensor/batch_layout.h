#ifndef INFERRY_ENGINE_TENSOR_BATCH_LAYOUT_H_
#define INFERRY_ENGINE_TENSOR_BATCH_LAYOUT_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/tensor/shape.h"
#include "engine/tensor/signature.h"

namespace inferry {

// Every tensor starts on a multiple of this, which suits any vector load.
inline constexpr size_t kTensorAlignment = 128;

// Kernels load whole vectors, so every buffer has this many readable bytes past its last tensor.
inline constexpr size_t kBufferSlack = 128;

// The limit on one buffer, so that offsets fit 32 bits.
inline constexpr size_t kMaxBufferBytes = (size_t{1} << 31) - 4096;

// The layout of a batch's transfer memory: all inputs, then all outputs. Each tensor has its items
// back to back, followed by kBufferSlack.
struct BatchLayout {
  struct Entry {
    size_t offset;
    size_t item_bytes;
  };
  std::vector<Entry> tensors;
  size_t begin = 0;
  size_t end = 0;
};

// Lays out tensors from byte `begin` on. Fails with RESOURCE_EXHAUSTED past kMaxBufferBytes.
absl::StatusOr<BatchLayout> LayOutBatch(absl::Span<const TensorSpec> specs,
                                        absl::Span<const Shape> item_shapes, int64_t items,
                                        size_t begin = 0);

// The time that a batch spent in each stage.
struct Timings {
  int64_t h2d_ns = 0;
  int64_t compute_ns = 0;
  int64_t d2h_ns = 0;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_TENSOR_BATCH_LAYOUT_H_
