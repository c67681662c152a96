#include "engine/kernels/cpu/runner.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/kernels/cpu/thread_pool.h"
#include "engine/opencl/native_code.h"

namespace inferry {
namespace {

// As in steps.cl.
constexpr size_t kStepWords = 4;
constexpr size_t kScratchLabelBytes = 128;
constexpr int kBufferSlots = 16;
constexpr int kInputsSlot = kBufferSlots;
constexpr int kOutputsSlot = kBufferSlots + 1;
constexpr int kScratchSlot = kBufferSlots + 2;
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

struct NativeLaunch;
using NativeFunction = void (*)(const NativeLaunch* launch, int self);

struct alignas(128) Counter {
  int32_t count;
  int32_t sleepers;
  NativeFunction run_steps;
};

struct NativeLaunch {
  std::byte* table;
  Counter* counters;
  std::array<std::byte*, kScratchSlot + 1> buffers;
  int32_t scratch_bytes, first_step, end_step, crew;
};

// In vector operations. Each of n threads loses about n times this to the others.
constexpr double kCostOfSharing = 3000;

int64_t CostOf(absl::Span<const Step> steps) {
  int64_t cost = 0;
  for (const Step& step : steps) cost += step.units * step.unit_cost + CostOf(step.members);
  return cost;
}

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
    const auto threads = std::sqrt(static_cast<double>(CostOf(steps)) / kCostOfSharing);
    table.threads =
        static_cast<int>(std::clamp<int64_t>(static_cast<int64_t>(threads), 1, target_.cores));
    Words words;
    AppendSteps(steps, resolve, words);
    ASSIGN_OR_RETURN(table.buffer, Upload(words));
    RETURN_IF_ERROR(ReserveCounters(steps.size()));
    if (target_.chains_steps)
      table.scratch_bytes =
          RoundUp(kScratchLabelBytes + scratch_bytes + kBufferSlack, kTensorAlignment) *
          target_.cores;
    return table;
  }

  absl::Status Enqueue(const StepTable& table, int first, int end, const LaunchMemory& memory,
                       std::vector<ClEvent>* events) override {
    if (library_ != nullptr && HasStackForKernels()) return CallSteps(table, first, end, memory);
    RETURN_IF_ERROR(SetArgument(kernel_, kScratch, memory.scratch));
    RETURN_IF_ERROR(
        SetArgument<cl_int>(kernel_, kScratchBytes, table.scratch_bytes / target_.cores));
    RETURN_IF_ERROR(SetArgument<cl_int>(kernel_, kInputsStart, memory.inputs_start));
    RETURN_IF_ERROR(SetArgument<cl_int>(kernel_, kOutputsStart, memory.outputs_start));
    RETURN_IF_ERROR(SetArgument(kernel_, kTable, table.buffer.get()));
    RETURN_IF_ERROR(SetArgument(kernel_, kCounters, counters_.get()));
    for (size_t slot = 0; slot < kBufferSlots; ++slot) {
      RETURN_IF_ERROR(SetArgument(kernel_, kFirstBuffer + slot,
                                  slot < memory.buffers.size() ? memory.buffers[slot] : nullptr));
    }
    if (target_.chains_steps) {
      RETURN_IF_ERROR(LaunchSteps(first, end, table.threads, events));
      return device().runs_native_code() ? FindNativeCode() : absl::OkStatus();
    }
    for (int step = first; step < end; ++step)
      RETURN_IF_ERROR(LaunchSteps(step, step + 1, table.entries[step].work_items, events));
    return absl::OkStatus();
  }

 private:
  Counter* counters() const { return reinterpret_cast<Counter*>(HostAddress(counters_.get())); }

  // Waits for the launch, so that it has ended on return, like a call.
  absl::Status FindNativeCode() {
    RETURN_IF_ERROR(ClStatus(clFinish(device().queue()), "clFinish"));
    if (run_steps_ != nullptr) return absl::OkStatus();
    run_steps_ = counters()->run_steps;
    library_ = RetainLibraryOf(reinterpret_cast<const void*>(run_steps_));
    return absl::OkStatus();
  }

  absl::Status CallSteps(const StepTable& table, int first, int end, const LaunchMemory& memory) {
    RETURN_IF_ERROR(ClStatus(clFinish(device().queue()), "clFinish"));
    NativeLaunch launch = {
        .table = HostAddress(table.buffer.get()),
        .counters = counters(),
        .scratch_bytes = static_cast<int32_t>(table.scratch_bytes / target_.cores),
        .first_step = first,
        .end_step = end,
        .crew = table.threads};
    std::ranges::transform(memory.buffers, launch.buffers.begin(), HostAddress);
    launch.buffers[kInputsSlot] = launch.buffers[0] + static_cast<int32_t>(memory.inputs_start);
    launch.buffers[kOutputsSlot] = launch.buffers[0] + static_cast<int32_t>(memory.outputs_start);
    launch.buffers[kScratchSlot] = HostAddress(memory.scratch);
    RunWithHelpers(launch.crew, [&](int self) { run_steps_(&launch, self); });
    if (launch.crew > 1) {
      for (int i = 1; i <= (end - first) * (launch.crew + 1); ++i) launch.counters[i].count = 0;
    }
    return absl::OkStatus();
  }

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

  absl::Status ReserveCounters(size_t steps) {
    const size_t bytes =
        (1 + (target_.chains_steps ? steps * (target_.cores + 1) : 0)) * sizeof(Counter);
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
  NativeFunction run_steps_ = nullptr;
  std::shared_ptr<void> library_;  // Null unless `run_steps_` can be called.
};

}  // namespace

absl::StatusOr<std::unique_ptr<StepRunner>> CreateCpuRunner(Device& device,
                                                            const ProgramBuilder& program,
                                                            std::vector<BuiltKernel> kernels) {
  return std::make_unique<CpuRunner>(device, program.target(), std::move(kernels[0]));
}

}  // namespace inferry
