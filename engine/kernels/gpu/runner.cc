#include "engine/kernels/gpu/runner.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"

namespace inferry {
namespace {

// As in views.cl.
enum KernelParameter {
  kTable,
  kArguments,
  kFirstUnit,
  kEndUnit,
  kRound,
  kInputsStart,
  kOutputsStart,
  kFirstTensor
};
enum Where { kAtOffset, kAmongInputs, kAmongOutputs, kInImage };

// The most vector operations per compute unit in one job: 130 MFLOP. Linux resets a Pi's or a
// Mali's GPU after 500 ms.
constexpr int64_t kLongestJob = 1 << 24;
// A discrete GPU is at least this much faster, and short launches would not fill it.
constexpr int64_t kCardFactor = 16;
// A Pi's limit on work-groups in a launch, which no query reports.
constexpr int64_t kMostGroups = 65535;
// The cost of a work-item's index arithmetic.
constexpr int64_t kUnitOverhead = 32;

using Kind = StepTable::Parameter::Kind;

Where WhereIs(const TensorPlace& place) {
  if (place.space == Location::Space::kInput) return kAmongInputs;
  if (place.space == Location::Space::kOutput) return kAmongOutputs;
  return place.space == Location::Space::kImage ? kInImage : kAtOffset;
}

class GpuRunner final : public StepRunner {
 public:
  GpuRunner(Device& device, const ProgramBuilder& program, std::vector<BuiltKernel> kernels,
            Buffer unused_image)
      : StepRunner(device),
        longest_job_(kLongestJob * program.gpu()->cores *
                     (device.info().shares_host_memory ? 1 : kCardFactor)),
        unused_image_(std::move(unused_image)) {
    for (size_t i = 0; i < kernels.size(); ++i) {
      const auto size = std::min<int64_t>(program.gpu()->group_size, kernels[i].largest_work_group);
      variants_.push_back(
          {std::move(kernels[i]), size, program.variants()[i].macros.contains("HAS_IMAGES")});
    }
  }

  absl::StatusOr<StepTable> Encode(absl::Span<const Step> steps, size_t /*buffers*/,
                                   const Resolver& resolve) override {
    StepTable table;
    Words words;
    for (const Step& step : steps) {
      RETURN_IF_ERROR(Reserve(step));
      StepTable::Entry entry = {step.units, step.variant, static_cast<int32_t>(words.size()),
                                step.unit_cost + kUnitOverhead, step.rounds};
      for (const Argument& argument : step.arguments) {
        if (!AppendValue(argument, words)) AppendReference(argument, resolve, entry, words);
      }
      table.entries.push_back(std::move(entry));
    }
    ASSIGN_OR_RETURN(table.buffer, Upload(words));
    return table;
  }

  absl::Status Enqueue(const StepTable& table, int first, int end, const LaunchMemory& memory,
                       std::vector<ClEvent>* events) override {
    int64_t unflushed_cost = 0;
    for (int step = first; step < end; ++step) {
      const StepTable::Entry& entry = table.entries[step];
      const BuiltKernel& kernel = variants_[entry.variant].kernel;
      RETURN_IF_ERROR(SetArgument(kernel, kTable, table.buffer.get()));
      RETURN_IF_ERROR(SetArgument<cl_int>(kernel, kArguments, entry.arguments));
      RETURN_IF_ERROR(SetArgument<cl_int>(kernel, kInputsStart, memory.inputs_start));
      RETURN_IF_ERROR(SetArgument<cl_int>(kernel, kOutputsStart, memory.outputs_start));
      for (size_t i = 0; i < entry.parameters.size(); ++i)
        RETURN_IF_ERROR(SetArgument(kernel, kFirstTensor + i, Handle(entry.parameters[i], memory)));
      for (int round = 0; round < entry.rounds; ++round) {
        RETURN_IF_ERROR(SetArgument<cl_int>(kernel, kRound, round));
        RETURN_IF_ERROR(LaunchInPieces(entry, unflushed_cost, events));
      }
    }
    return absl::OkStatus();
  }

 private:
  struct BuiltVariant {
    BuiltKernel kernel;
    int64_t group_size;
    bool has_images;
  };

  // Kernels take scratch memory even where they use none.
  absl::Status Reserve(const Step& step) {
    if (step.scratch_bytes > device().max_buffer_bytes() || step.units > INT32_MAX / 2) {
      return absl::ResourceExhaustedError(
          absl::StrCat("a step needs ", step.units, " work-items and ", step.scratch_bytes,
                       " bytes, and the device's buffers hold at most ",
                       device().max_buffer_bytes(), "; send fewer or smaller items"));
    }
    if (const size_t bytes = std::max(step.scratch_bytes, kBufferSlack); scratch_.size() < bytes) {
      ASSIGN_OR_RETURN(scratch_, device().Allocate(bytes));
    }
    return absl::OkStatus();
  }

  void AppendReference(const Argument& argument, const Resolver& resolve, StepTable::Entry& entry,
                       Words& words) const {
    if (const auto* scratch = std::get_if<ScratchArgument>(&argument)) {
      AppendTensorRef(kAtOffset, {.offset = scratch->offset}, words);
      entry.parameters.push_back({Kind::kScratch});
      if (scratch->is_tensor && variants_[entry.variant].has_images)
        entry.parameters.push_back({Kind::kUnusedImage});
      return;
    }
    const TensorPlace place = resolve(argument);
    const Where where = WhereIs(place);
    AppendTensorRef(where, place, words);
    entry.parameters.push_back({where == kInImage ? Kind::kScratch : Kind::kBuffer, place.index});
    if (variants_[entry.variant].has_images && std::holds_alternative<TensorArgument>(argument))
      entry.parameters.push_back(
          {where == kInImage ? Kind::kImage : Kind::kUnusedImage, place.index});
  }

  cl_mem Handle(StepTable::Parameter parameter, const LaunchMemory& memory) const {
    if (parameter.kind == Kind::kBuffer) return memory.buffers[parameter.index];
    if (parameter.kind == Kind::kImage) return memory.images[parameter.index];
    return (parameter.kind == Kind::kScratch ? scratch_ : unused_image_).get();
  }

  // A driver may submit everything enqueued before a flush as one job.
  absl::Status LaunchInPieces(const StepTable::Entry& entry, int64_t& unflushed_cost,
                              std::vector<ClEvent>* events) const {
    const auto& [kernel, group_size, has_images] = variants_[entry.variant];
    const int64_t piece =
        std::clamp<int64_t>(longest_job_ / entry.unit_cost / group_size, 1, kMostGroups) *
        group_size;
    for (int64_t first = 0; first < entry.work_items; first += piece) {
      const int64_t units = std::min(piece, entry.work_items - first);
      if (unflushed_cost > 0 && unflushed_cost + units * entry.unit_cost > longest_job_) {
        RETURN_IF_ERROR(ClStatus(clFlush(device().queue()), "clFlush"));
        unflushed_cost = 0;
      }
      unflushed_cost += units * entry.unit_cost;
      RETURN_IF_ERROR(SetArgument<cl_int>(kernel, kFirstUnit, first));
      RETURN_IF_ERROR(SetArgument<cl_int>(kernel, kEndUnit, first + units));
      RETURN_IF_ERROR(Launch(kernel, RoundUp(units, group_size), group_size, events));
    }
    return absl::OkStatus();
  }

  int64_t longest_job_;
  std::vector<BuiltVariant> variants_;
  Buffer scratch_;
  Buffer unused_image_;  // For the image parameter of a tensor that is in a buffer.
};

}  // namespace

absl::StatusOr<std::unique_ptr<StepRunner>> CreateGpuRunner(Device& device,
                                                            const ProgramBuilder& program,
                                                            std::vector<BuiltKernel> kernels) {
  Buffer unused_image;
  if (program.gpu()->uses_images) {
    ASSIGN_OR_RETURN(unused_image, device.AllocateImage(1, 1, sizeof(float)));
  }
  return std::make_unique<GpuRunner>(device, program, std::move(kernels), std::move(unused_image));
}

}  // namespace inferry
