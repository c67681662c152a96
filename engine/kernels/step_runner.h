#ifndef INFERRY_ENGINE_KERNELS_STEP_RUNNER_H_
#define INFERRY_ENGINE_KERNELS_STEP_RUNNER_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/kernels/kernel.h"
#include "engine/kernels/program_builder.h"
#include "engine/opencl/device.h"

namespace inferry {

// Where a tensor or a constant lies among a launch's memory.
struct TensorPlace {
  Location::Space space;
  int index = 0;      // Of the buffer, the image or the row tile.
  size_t offset = 0;  // In an image, the tensor's width instead.
  ElementType type;
  int64_t pitch = 0;
};

struct LaunchMemory {
  std::vector<cl_mem> buffers;  // The first holds the batch's inputs and outputs.
  std::vector<cl_mem> images;
  cl_mem scratch = nullptr;  // Of at least StepTable::scratch_bytes.
  // Where this part's inputs and outputs start, relative to a batch of its own.
  size_t inputs_start = 0;
  size_t outputs_start = 0;
};

// Steps as the device reads them, and what it takes to launch each.
struct StepTable {
  struct Parameter {
    enum class Kind { kBuffer, kImage, kScratch, kUnusedImage } kind;
    int index = 0;
  };
  struct Entry {
    int64_t work_items;
    // The rest is for the GPU backend.
    int variant = 0;
    int32_t arguments = 0;  // Their offset, in words.
    int64_t unit_cost = 0;
    int64_t rounds = 1;
    std::vector<Parameter> parameters;
  };

  Buffer buffer;
  std::vector<Entry> entries;
  int threads = 1;           // For chained steps, like the next.
  size_t scratch_bytes = 0;  // For all cores together.
};

// Holds a model's built kernels, and launches ranges of its steps.
class StepRunner {
 public:
  using Resolver = std::function<TensorPlace(const Argument& tensor_or_constant)>;

  virtual ~StepRunner() = default;

  // `buffers` is how many a launch will have.
  virtual absl::StatusOr<StepTable> Encode(absl::Span<const Step> steps, size_t buffers,
                                           const Resolver& resolve) = 0;

  // Enqueues the steps from `first` up to `end`, and appends the launches' events unless
  // `events` is null. Native code has run when this returns, and has no events.
  virtual absl::Status Enqueue(const StepTable& table, int first, int end,
                               const LaunchMemory& memory, std::vector<ClEvent>* events) = 0;

 protected:
  explicit StepRunner(Device& device) : device_(device) {}

  Device& device() const { return device_; }

  // Returns false, and appends nothing, for an argument that is a TensorRef.
  static bool AppendValue(const Argument& argument, Words& words);
  static void AppendTensorRef(int buffer, const TensorPlace& place, Words& words);
  absl::StatusOr<Buffer> Upload(const Words& words) const;

  template <typename T>
  static absl::Status SetArgument(const BuiltKernel& kernel, size_t index, T value) {
    const auto* bytes = static_cast<const void*>(&value);
    // NOLINTNEXTLINE(bugprone-sizeof-expression): buffers are passed as handles.
    return ClStatus(clSetKernelArg(kernel.get(), index, sizeof(T), bytes), "clSetKernelArg");
  }

  absl::Status Launch(const BuiltKernel& kernel, size_t work_items, size_t group_size,
                      std::vector<ClEvent>* events) const;

 private:
  Device& device_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_STEP_RUNNER_H_
