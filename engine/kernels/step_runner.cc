#include "engine/kernels/step_runner.h"

#include <algorithm>
#include <bit>
#include <variant>

#include "absl/memory/memory.h"
#include "engine/core/status_macros.h"

namespace inferry {
namespace {

// As in steps.cl.
constexpr size_t kStepWords = 4;
constexpr size_t kCounterBytes = 128;
constexpr size_t kScratchLabelBytes = 128;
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

void AppendWords(const Argument& argument, const StepRunner::Resolver& resolve,
                 std::vector<int32_t>& words) {
  if (const auto* integer = std::get_if<int64_t>(&argument)) {
    words.push_back(static_cast<int32_t>(*integer));
  } else if (const auto* real = std::get_if<float>(&argument)) {
    words.push_back(std::bit_cast<int32_t>(*real));
  } else if (const auto* list = std::get_if<AxisList>(&argument)) {
    words.insert(words.end(), list->begin(), list->end());
  } else if (const auto* table = std::get_if<Words>(&argument)) {
    words.insert(words.end(), table->begin(), table->end());
  } else {
    const BufferPlace place = resolve(argument);
    words.insert(
        words.end(),
        {place.slot, static_cast<int32_t>(place.offset), std::bit_cast<int32_t>(place.type.scale()),
         static_cast<int32_t>(place.type.zero_point()), static_cast<int32_t>(place.pitch)});
  }
}

template <typename T>
absl::Status SetArgument(cl_kernel kernel, size_t index, T value) {
  // NOLINTNEXTLINE(bugprone-sizeof-expression): buffers are passed as handles.
  return ClStatus(clSetKernelArg(kernel, index, sizeof(T), &value), "clSetKernelArg");
}

}  // namespace

absl::StatusOr<std::unique_ptr<StepRunner>> StepRunner::Create(Device& device,
                                                               const ProgramBuilder& program) {
  ASSIGN_OR_RETURN(SharedKernel kernel, device.programs().GetKernel({"wide", program.Source()}));
  return absl::WrapUnique(new StepRunner(device, program.target(), std::move(kernel)));
}

absl::StatusOr<StepTable> StepRunner::Encode(absl::Span<const Step> steps,
                                             const Resolver& resolve) {
  StepTable table;
  size_t scratch_bytes = 0;
  for (const Step& step : steps) {
    table.chunks.push_back(CeilDiv(step.units, ChunkUnits(step)));
    scratch_bytes = std::max(scratch_bytes, step.scratch_bytes);
  }
  std::vector<int32_t> words;
  AppendSteps(steps, resolve, words);
  const absl::Span<const std::byte> bytes(reinterpret_cast<const std::byte*>(words.data()),
                                          words.size() * sizeof(int32_t));
  ASSIGN_OR_RETURN(table.buffer, device_.Allocate(std::max<size_t>(bytes.size(), 1)));
  RETURN_IF_ERROR(device_.Write(table.buffer, 0, bytes));
  RETURN_IF_ERROR(ReserveCounters(steps.size()));
  if (target_.chains_steps) RETURN_IF_ERROR(ReserveScratch(scratch_bytes));
  return table;
}

// Gives where they start. A chain's arguments begin with where its members do.
int32_t StepRunner::AppendSteps(absl::Span<const Step> steps, const Resolver& resolve,
                                std::vector<int32_t>& words) const {
  const size_t start = words.size();
  words.resize(start + steps.size() * kStepWords);
  for (size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    const int32_t members = AppendSteps(step.members, resolve, words);
    const int32_t header[kStepWords] = {step.variant, static_cast<int32_t>(step.units),
                                        static_cast<int32_t>(ChunkUnits(step)),
                                        static_cast<int32_t>(words.size())};
    std::ranges::copy(header, &words[start + i * kStepWords]);
    if (step.variant == kChainVariant) words.push_back(members);
    for (const Argument& argument : step.arguments) AppendWords(argument, resolve, words);
  }
  return static_cast<int32_t>(start);
}

// Enough chunks that the cores finish together, and none so small that claiming it shows.
int64_t StepRunner::ChunkUnits(const Step& step) const {
  constexpr int64_t kChunksPerCore = 32;
  constexpr int64_t kSmallestCost = 4096;
  constexpr int64_t kMostChunks = 16384;
  if (step.variant == kChainVariant) return 1;
  if (target_.cores == 1 && target_.chains_steps) return step.units;
  const int64_t balanced =
      CeilDiv(step.units, std::min(target_.cores * kChunksPerCore, kMostChunks));
  return std::min(step.units,
                  RoundUp(std::max(balanced, CeilDiv(kSmallestCost, step.unit_cost)), step.grain));
}

absl::Status StepRunner::ReserveScratch(size_t bytes) {
  bytes = RoundUp(kScratchLabelBytes + bytes + kBufferSlack, kTensorAlignment) * target_.cores;
  if (scratch_.size() >= bytes) return absl::OkStatus();
  ASSIGN_OR_RETURN(scratch_, device_.Allocate(bytes));
  return absl::OkStatus();
}

absl::Status StepRunner::ReserveCounters(size_t steps) {
  const size_t bytes =
      (1 + (target_.chains_steps ? steps * (target_.cores + 1) : 0)) * kCounterBytes;
  if (counters_.size() >= bytes) return absl::OkStatus();
  ASSIGN_OR_RETURN(Buffer counters, device_.Allocate(bytes));
  RETURN_IF_ERROR(device_.Write(counters, 0, std::vector<std::byte>(bytes)));
  counters_ = std::move(counters);
  return absl::OkStatus();
}

absl::Status StepRunner::Enqueue(const StepTable& table, int first, int end,
                                 absl::Span<const cl_mem> buffers, size_t inputs_start,
                                 size_t outputs_start, std::vector<ClEvent>* events) {
  RETURN_IF_ERROR(SetArgument(kernel_.get(), kScratch, scratch_.get()));
  RETURN_IF_ERROR(
      SetArgument<cl_int>(kernel_.get(), kScratchBytes, scratch_.size() / target_.cores));
  RETURN_IF_ERROR(SetArgument<cl_int>(kernel_.get(), kInputsStart, inputs_start));
  RETURN_IF_ERROR(SetArgument<cl_int>(kernel_.get(), kOutputsStart, outputs_start));
  RETURN_IF_ERROR(SetArgument(kernel_.get(), kTable, table.buffer.get()));
  RETURN_IF_ERROR(SetArgument(kernel_.get(), kCounters, counters_.get()));
  for (size_t slot = 0; slot < kBufferSlots; ++slot) {
    RETURN_IF_ERROR(SetArgument(kernel_.get(), kFirstBuffer + slot,
                                slot < buffers.size() ? buffers[slot] : nullptr));
  }
  if (target_.chains_steps) return Launch(first, end, target_.cores, events);
  for (int step = first; step < end; ++step)
    RETURN_IF_ERROR(Launch(step, step + 1, table.chunks[step], events));
  return absl::OkStatus();
}

absl::Status StepRunner::Launch(int first, int end, int64_t work_items,
                                std::vector<ClEvent>* events) {
  RETURN_IF_ERROR(SetArgument<cl_int>(kernel_.get(), kFirstStep, first));
  RETURN_IF_ERROR(SetArgument<cl_int>(kernel_.get(), kEndStep, end));
  const auto global_size = static_cast<size_t>(work_items);
  constexpr size_t kLocalSize = 1;
  cl_event raw = nullptr;
  const cl_int error =
      clEnqueueNDRangeKernel(device_.queue(), kernel_.get(), 1, nullptr, &global_size, &kLocalSize,
                             0, nullptr, events != nullptr ? &raw : nullptr);
  if (raw != nullptr) events->emplace_back(raw);
  return ClStatus(error, "clEnqueueNDRangeKernel");
}

}  // namespace inferry
