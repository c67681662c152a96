#ifndef INFERRY_ENGINE_SESSION_ACTIVATIONS_H_
#define INFERRY_ENGINE_SESSION_ACTIVATIONS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "engine/kernels/step_runner.h"
#include "engine/memory/memory_plan.h"
#include "engine/opencl/device.h"

namespace inferry {

// The arena and the images that all plans of a model share. They grow to the largest plan so far.
class Activations {
 public:
  // `device` must outlive it.
  Activations(Device& device, bool zeroes_arena) : device_(device), zeroes_arena_(zeroes_arena) {}

  absl::Status GrowArena(const ArenaPlan& arena);
  void FreeArena() { arena_.clear(); }

  // Returns an image index for each block. Earlier plans' indices stay valid, even on failure.
  absl::StatusOr<std::vector<int>> GrowImages(const ImagePlan& plan);

  // Appends the arena's buffers, and the images.
  void AppendTo(LaunchMemory& memory) const;

 private:
  struct Image {
    ImageBlock block;
    Buffer memory;
  };

  Device& device_;
  bool zeroes_arena_;
  std::vector<Buffer> arena_;
  std::vector<Image> images_;
};

// Copies a tensor from a buffer or an image, after the work already queued.
absl::StatusOr<Tensor> ReadTensor(const Device& device, const LaunchMemory& memory,
                                  const TensorPlace& place, const Shape& shape);

}  // namespace inferry

#endif  // INFERRY_ENGINE_SESSION_ACTIVATIONS_H_
