#ifndef INFERRY_ENGINE_MEMORY_IMAGES_H_
#define INFERRY_ENGINE_MEMORY_IMAGES_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "engine/graph/graph.h"

namespace inferry {

// Activations in 2-D RGBA images. A tensor [N,H,W,C] takes W * ceil(C / 4) by items * N * H pixels.

// Whether the node's GPU kernel reads and writes images.
bool TakesImages(const Graph& graph, const Node& node);

// By value, whether it is an activation of a suitable type that only such nodes use.
std::vector<bool> ImageCandidates(const Graph& graph);

struct ImageBlock {
  int64_t width;
  int64_t height;
  size_t channel_bytes;

  static ImageBlock For(const Shape& shape, DType dtype, int64_t items) {
    return {shape[2] * CeilDiv<int64_t>(shape[3], 4), items * shape[0] * shape[1], SizeOf(dtype)};
  }

  uint64_t bytes() const { return width * height * 4 * channel_bytes; }
  ImageBlock Covering(const ImageBlock& other) const;
};

// A block that is live from `first_step` to `last_step`, inclusive.
struct ImageLifetime {
  ImageBlock block;
  int first_step;
  int last_step;
};

struct ImagePlan {
  std::vector<ImageBlock> blocks;
  std::vector<int> places;      // By lifetime, its block. It uses the top left corner.
  uint64_t unshared_bytes = 0;  // With no reuse.
  uint64_t planned_bytes = 0;
};

// Overlapping lifetimes never share a block, and no block grows past `max_bytes`.
ImagePlan PlanImages(absl::Span<const ImageLifetime> lifetimes, uint64_t max_bytes);

}  // namespace inferry

#endif  // INFERRY_ENGINE_MEMORY_IMAGES_H_
