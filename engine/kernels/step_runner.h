#ifndef INFERRY_ENGINE_KERNELS_STEP_RUNNER_H_
#define INFERRY_ENGINE_KERNELS_STEP_RUNNER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/kernels/kernel.h"
#include "engine/kernels/program_builder.h"
#include "engine/opencl/device.h"

namespace inferry {

// A place in one of the buffers that a launch is given.
struct BufferPlace {
  int slot;
  size_t offset;
  ElementType type;
  int64_t pitch = 0;
};

// Steps as the device reads them.
struct StepTable {
  Buffer buffer;
  std::vector<int64_t> chunks;  // By step.
};

// The host's side of steps.cl: builds a model's program, and launches ranges of its steps.
class StepRunner {
 public:
  static constexpr size_t kBufferSlots = 16;
  // These two stand for slot 0 from the places that Enqueue is given.
  static constexpr int kInputsSlot = kBufferSlots;
  static constexpr int kOutputsSlot = kBufferSlots + 1;
  static constexpr int kFirstBandSlot = kBufferSlots + 3;
  static constexpr int kChainVariant = -1;

  using Resolver = std::function<BufferPlace(const Argument& tensor_or_constant)>;

  // `device` must outlive the runner.
  static absl::StatusOr<std::unique_ptr<StepRunner>> Create(Device& device,
                                                            const ProgramBuilder& program);

  absl::StatusOr<StepTable> Encode(absl::Span<const Step> steps, const Resolver& resolve);

  // Enqueues the steps from `first` up to `end`, and appends the launches' events if asked.
  absl::Status Enqueue(const StepTable& table, int first, int end, absl::Span<const cl_mem> buffers,
                       size_t inputs_start, size_t outputs_start,
                       std::vector<ClEvent>* events = nullptr);

 private:
  StepRunner(Device& device, const WideTarget& target, SharedKernel kernel)
      : device_(device), target_(target), kernel_(std::move(kernel)) {}

  int64_t ChunkUnits(const Step& step) const;
  int32_t AppendSteps(absl::Span<const Step> steps, const Resolver& resolve,
                      std::vector<int32_t>& words) const;
  absl::Status ReserveCounters(size_t steps);
  absl::Status ReserveScratch(size_t bytes);
  absl::Status Launch(int first, int end, int64_t work_items, std::vector<ClEvent>* events);

  Device& device_;
  WideTarget target_;
  SharedKernel kernel_;
  Buffer counters_;
  Buffer scratch_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_STEP_RUNNER_H_
