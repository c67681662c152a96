#ifndef INFERRY_ENGINE_SESSION_ACTIVATIONS_H_
#define INFERRY_ENGINE_SESSION_ACTIVATIONS_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/kernels/step_runner.h"
#include "engine/memory/memory_plan.h"
#include "engine/opencl/device.h"
#include "engine/session/arena.h"
#include "engine/session/execution_plan.h"

namespace inferry {

// The arena and the images that all plans of a model share. They grow to the largest plan so far.
class Activations {
 public:
  // `device` must outlive it.
  Activations(Device& device, bool zeroes_arena) : device_(device), zeroes_arena_(zeroes_arena) {}

  absl::Status GrowArena(const ExecutionPlan& plan);
  void FreeArena() { arena_->Free(); }
  void ShareArena(const std::shared_ptr<Arena>& arena) {
    arena->Absorb(*std::exchange(arena_, arena));
  }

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
  std::shared_ptr<Arena> arena_ = std::make_shared<Arena>();
  size_t arena_buffers_ = 0;  // The most that this model's plans use.
  std::vector<Image> images_;
};

// Copies a tensor from a buffer or an image, after the work already queued.
absl::StatusOr<Tensor> ReadTensor(const Device& device, const LaunchMemory& memory,
                                  const TensorPlace& place, const Shape& shape);

}  // namespace inferry

#endif  // INFERRY_ENGINE_SESSION_ACTIVATIONS_H_
