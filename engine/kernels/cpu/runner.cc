#include "engine/kernels/cpu/runner.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"

namespace inferry {
namespace {

// As in steps.cl.
constexpr size_t kStepWords = 4;
constexpr size_t kCounterBytes = 128;
constexpr size_t kScratchLabelBytes = 128;
constexpr int kBufferSlots = 16;
constexpr int kInputsSlot = kBufferSlots;
constexpr int kOutputsSlot = kBufferSlots + 1;
constexpr int kFirstRowTileSlot = kBufferSlots + 3;
enum KernelParameter {
  kTable,
  kCounters,
  kFirstStep,
  kEndStep,
  kInputsStart,
  kOutputsStart,
  kScratch,
  kScratchBytes,
  kFirstBuffer
};

int SlotOf(const TensorPlace& place) {
  if (place.space == Location::Space::kInput) return kInputsSlot;
  if (place.space == Location::Space::kOutput) return kOutputsSlot;
  return place.space == Location::Space::kRowTile ? kFirstRowTileSlot + place.index : place.index;
}

class CpuRunner final : public StepRunner {
 public:
  CpuRunner(Device& device, const CpuTarget& target, BuiltKernel kernel)
      : StepRunner(device), target_(target), kernel_(std::move(kernel)) {}

  absl::StatusOr<StepTable> Encode(absl::Span<const Step> steps, size_t buffers,
                                   const Resolver& resolve) override {
    if (buffers > kBufferSlots) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the batch needs ", buffers, " of the device's largest buffers and the limit is ",
          kBufferSlots, "; send fewer or smaller items"));
    }
    StepTable table;
    size_t scratch_bytes = 0;
    for (const Step& step : steps) {
      table.entries.push_back({CeilDiv(step.units, ChunkUnits(step))});
      scratch_bytes = std::max(scratch_bytes, step.scratch_bytes);
    }
    Words words;
    AppendSteps(steps, resolve, words);
    ASSIGN_OR_RETURN(table.buffer, Upload(words));
    RETURN_IF_ERROR(ReserveCounters(steps.size()));
    if (target_.chains_steps) RETURN_IF_ERROR(ReserveScratch(scratch_bytes));
    return table;
  }

  absl::Status Enqueue(const StepTable& table, int first, int end, const LaunchMemory& memory,
                       std::vector<ClEvent>* events) override {
    RETURN_IF_ERROR(SetArgument(kernel_, kScratch, scratch_.get()));
    RETURN_IF_ERROR(SetArgument<cl_int>(kernel_, kScratchBytes, scratch_.size() / target_.cores));
    RETURN_IF_ERROR(SetArgument<cl_int>(kernel_, kInputsStart, memory.inputs_start));
    RETURN_IF_ERROR(SetArgument<cl_int>(kernel_, kOutputsStart, memory.outputs_start));
    RETURN_IF_ERROR(SetArgument(kernel_, kTable, table.buffer.get()));
    RETURN_IF_ERROR(SetArgument(kernel_, kCounters, counters_.get()));
    for (size_t slot = 0; slot < kBufferSlots; ++slot) {
      RETURN_IF_ERROR(SetArgument(kernel_, kFirstBuffer + slot,
                                  slot < memory.buffers.size() ? memory.buffers[slot] : nullptr));
    }
    if (target_.chains_steps) return LaunchSteps(first, end, target_.cores, events);
    for (int step = first; step < end; ++step)
      RETURN_IF_ERROR(LaunchSteps(step, step + 1, table.entries[step].work_items, events));
    return absl::OkStatus();
  }

 private:
  // Returns the steps' offset. A fused group's arguments begin with its members' offset.
  int32_t AppendSteps(absl::Span<const Step> steps, const Resolver& resolve, Words& words) const {
    const size_t start = words.size();
    words.resize(start + steps.size() * kStepWords);
    for (size_t i = 0; i < steps.size(); ++i) {
      const Step& step = steps[i];
      const int32_t members = AppendSteps(step.members, resolve, words);
      const int32_t header[kStepWords] = {step.variant, static_cast<int32_t>(step.units),
                                          static_cast<int32_t>(ChunkUnits(step)),
                                          static_cast<int32_t>(words.size())};
      std::ranges::copy(header, &words[start + i * kStepWords]);
      if (step.variant == kFusedGroupVariant) words.push_back(members);
      for (const Argument& argument : step.arguments) {
        if (AppendValue(argument, words)) continue;
        const TensorPlace place = resolve(argument);
        AppendTensorRef(SlotOf(place), place, words);
      }
    }
    return static_cast<int32_t>(start);
  }

  // Enough chunks that the cores finish together, each large enough to amortize claiming it.
  int64_t ChunkUnits(const Step& step) const {
    constexpr int64_t kChunksPerCore = 32;
    constexpr int64_t kSmallestCost = 4096;
    constexpr int64_t kMostChunks = 16384;
    if (step.variant == kFusedGroupVariant) return 1;
    if (target_.cores == 1 && target_.chains_steps) return step.units;
    const int64_t balanced =
        CeilDiv(step.units, std::min(target_.cores * kChunksPerCore, kMostChunks));
    return std::min(step.units, RoundUp(std::max(balanced, CeilDiv(kSmallestCost, step.unit_cost)),
                                        step.grain));
  }

  absl::Status ReserveScratch(size_t bytes) {
    bytes = RoundUp(kScratchLabelBytes + bytes + kBufferSlack, kTensorAlignment) * target_.cores;
    if (scratch_.size() >= bytes) return absl::OkStatus();
    ASSIGN_OR_RETURN(scratch_, device().Allocate(bytes));
    return absl::OkStatus();
  }

  absl::Status ReserveCounters(size_t steps) {
    const size_t bytes =
        (1 + (target_.chains_steps ? steps * (target_.cores + 1) : 0)) * kCounterBytes;
    if (counters_.size() >= bytes) return absl::OkStatus();
    ASSIGN_OR_RETURN(counters_, Upload(Words(bytes / sizeof(int32_t))));
    return absl::OkStatus();
  }

  absl::Status LaunchSteps(int first, int end, int64_t work_items, std::vector<ClEvent>* events) {
    RETURN_IF_ERROR(SetArgument<cl_int>(kernel_, kFirstStep, first));
    RETURN_IF_ERROR(SetArgument<cl_int>(kernel_, kEndStep, end));
    return Launch(kernel_, work_items, 1, events);
  }

  CpuTarget target_;
  BuiltKernel kernel_;
  Buffer counters_;
  Buffer scratch_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<StepRunner>> CreateCpuRunner(Device& device,
                                                            const ProgramBuilder& program,
                                                            std::vector<BuiltKernel> kernels) {
  return std::make_unique<CpuRunner>(device, program.target(), std::move(kernels[0]));
}

}  // namespace inferry
