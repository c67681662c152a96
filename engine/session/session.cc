#include "engine/session/session.h"

#include <algorithm>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/device/kernel_option_names.h"
#include "engine/kernels/cpu/thread_pool.h"
#include "engine/tensor/noise.h"

namespace inferry {
namespace {

constexpr size_t kCachedPlans = 64;
constexpr size_t kCachedPlansOfPacks = 256;  // Each length of text has its own.

}  // namespace

Session::Session(Device& device, Model model) : device_(device), model_(std::move(model)) {}

absl::StatusOr<std::unique_ptr<Session>> Session::Create(Device& device, Model model,
                                                         const Tuning& tuning,
                                                         std::vector<std::string> warnings) {
  auto session = absl::WrapUnique(new Session(device, std::move(model)));
  if (session->signature().is_data_dependent)
    return absl::InternalError("a data-dependent model has no kernels but its segments'");
  session->tuning_ = tuning;
  session->warnings_ = std::move(warnings);
  ASSIGN_OR_RETURN(session->executor_, Executor::Create(device, session->model_.graph,
                                                        session->model_.kernels, tuning));
  return session;
}

std::string Session::DescribeKernels() const {
  if (executor_ == nullptr) {
    return segments_.empty() ? "no kernels; all steps run on the host"
                             : absl::StrCat(segments_[0]->DescribeKernels(), ", ", segments_.size(),
                                            segments_.size() == 1 ? " segment" : " segments");
  }
  const std::optional<GpuTarget>& gpu = executor_->gpu();
  const Precision precision = model_.kernels.precision;
  if (!gpu) return precision == Precision::kInt8 ? "wide kernels, int8" : "wide kernels";
  return absl::StrCat(
      "grid kernels, ", NameOf(precision), computes_in_fp16() ? " with half arithmetic" : "",
      gpu->uses_images ? ", images" : ", buffers", ", work-groups of ", gpu->group_size);
}

void Session::ShareArena(const std::shared_ptr<Arena>& arena) {
  if (executor_ != nullptr) executor_->ShareArena(arena);
  for (const std::unique_ptr<Session>& segment : segments_) segment->ShareArena(arena);
}

bool Session::computes_in_fp16() const {
  return model_.kernels.precision == Precision::kFp16 && device_.info().has_half_arithmetic;
}

absl::StatusOr<ExecutionPlan> Session::Plan(const BatchShape& batch,
                                            Executor::RowTiling row_tiles) {
  ASSIGN_OR_RETURN(MemoryPlan memory,
                   PlanShapes(model_.graph, signature(), batch, executor_->limits()));
  const bool had_images = executor_->image_failure().ok();
  absl::StatusOr<ExecutionPlan> plan = executor_->Plan(batch, std::move(memory), row_tiles);
  if (had_images && !executor_->image_failure().ok()) {
    warnings_.push_back(absl::StrCat("activations are in buffers where images cannot be had: ",
                                     executor_->image_failure().message()));
  }
  return plan;
}

absl::StatusOr<std::shared_ptr<const ExecutionPlan>> Session::Prepare(const BatchShape& batch) {
  if (const auto found = std::ranges::find(plans_, batch, &ExecutionPlan::batch);
      found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
    return plans_.front();
  }
  ASSIGN_OR_RETURN(ExecutionPlan plan, Plan(batch, Executor::RowTiling::kAsTuned));
  if (plans_.size() == (executor_->packs() ? kCachedPlansOfPacks : kCachedPlans)) plans_.pop_back();
  return plans_.emplace_front(std::make_shared<ExecutionPlan>(std::move(plan)));
}

absl::StatusOr<Timings> Session::Run(BatchParts parts, TransferBuffer& transfer, InputKind kind,
                                     const Pause& pause) {
  return executor_->Run(parts, transfer, kind, pause);
}

absl::StatusOr<std::vector<Shape>> Session::InferOutputs(const std::vector<Shape>& inputs) const {
  return inferry::InferOutputs(model_.graph, signature(), inputs);
}

absl::StatusOr<Session::Feed> Session::Bind(absl::Span<const NamedTensor> inputs) const {
  ASSIGN_OR_RETURN(BoundInputs bound, BindInputs(signature(), inputs));
  Feed feed = {std::move(bound.batch)};
  for (size_t i = 0; i < bound.positions.size(); ++i) {
    const std::optional<size_t> position = bound.positions[i];
    feed.tensors.push_back(position ? inputs[*position].tensor : *graph().inputs[i].default_value);
  }
  if (graph().is_subgraph) feed.batch = BatchOf(signature(), feed.tensors);
  return feed;
}

void Session::Copy(absl::Span<const std::byte> from, std::byte* to) const {
  CopyWithHelpers(device_.runs_native_code() ? std::max(device_.info().compute_units, 1) : 1, from,
                  to);
}

absl::Status Session::PutInputs(absl::Span<const Tensor> inputs, const ExecutionPlan& plan) {
  const MemoryPlan& memory = plan.memory;
  RETURN_IF_ERROR(ReserveOwnTransfer(memory.transfer_bytes()));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const absl::Span<const std::byte> bytes = inputs[i].bytes();
    const auto& [offset, item_bytes] = memory.inputs.tensors[i];
    Copy(bytes, own_memory_.bytes().data() + offset);
    std::byte* next = own_memory_.bytes().data() + offset + bytes.size();
    // Padding rows of a fixed batch repeat the first row, so that they fail no check.
    for (int64_t row = plan.batch.items; row < memory.items * signature().fixed_rows; ++row)
      next = std::copy_n(bytes.data(), item_bytes, next);
  }
  return absl::OkStatus();
}

std::vector<Tensor> Session::OutputsOf(const ExecutionPlan& plan) const {
  std::vector<Tensor> outputs;
  outputs.reserve(signature().outputs.size());
  for (size_t i = 0; i < signature().outputs.size(); ++i) {
    outputs.emplace_back(signature().outputs[i].dtype,
                         StackedShape(signature(), plan.memory.output_shapes[i], plan.batch.items),
                         own_memory_.bytes().data() + plan.memory.outputs.tensors[i].offset);
  }
  return outputs;
}

absl::StatusOr<std::vector<Tensor>> Session::Compute(const BatchShape& batch,
                                                     absl::Span<const Tensor> inputs,
                                                     InputKind kind, Timings& timings) {
  ASSIGN_OR_RETURN(const auto plan, Prepare(batch));
  RETURN_IF_ERROR(PutInputs(inputs, *plan));
  ASSIGN_OR_RETURN(timings, Run({plan.get()}, *own_transfer_, kind));
  return OutputsOf(*plan);
}

absl::StatusOr<Session::Result> Session::Run(absl::Span<const NamedTensor> inputs, InputKind kind) {
  ASSIGN_OR_RETURN(const Feed feed, Bind(inputs));
  if (executor_ == nullptr) return RunSegments(feed.tensors, kind);
  Timings timings;
  ASSIGN_OR_RETURN(const auto outputs, Compute(feed.batch, feed.tensors, kind, timings));
  return Result{NamedCopies(signature().outputs, outputs), timings};
}

absl::StatusOr<Session::Result> Session::Probe(absl::Span<const NamedTensor> inputs,
                                               NodeProbe probe) {
  ASSIGN_OR_RETURN(const Feed feed, Bind(inputs));
  if (feed.batch.items != signature().fixed_rows) {
    return InvalidArgument("the inputs have ", feed.batch.items, " rows; layers are compared on ",
                           signature().fixed_rows);
  }
  ASSIGN_OR_RETURN(const ExecutionPlan plan, Plan(feed.batch, Executor::RowTiling::kNone));
  RETURN_IF_ERROR(PutInputs(feed.tensors, plan));
  RETURN_IF_ERROR(executor_->Probe(plan, *own_transfer_, probe));
  return Result{NamedCopies(signature().outputs, OutputsOf(plan))};
}

absl::StatusOr<std::optional<Session::Sample>> Session::WarmUp() {
  const absl::StatusOr<BatchShape> sample = SampleBatch(model_);
  if (!sample.ok()) return std::nullopt;
  if (executor_ == nullptr) {
    const std::vector<NamedTensor> noise = NoiseFor(signature(), *sample);
    const int64_t start = NowNs();
    const absl::Status status = Run(noise, InputKind::kSynthetic).status();
    // Noise may make no sense as sizes.
    if (absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status)) return std::nullopt;
    RETURN_IF_ERROR(status);
    return Sample{*sample, NowNs() - start};
  }
  ASSIGN_OR_RETURN(const auto plan, Prepare(*sample));
  ASSIGN_OR_RETURN(const Mapping zeros, Mapping::Anonymous(plan->memory.transfer_bytes()));
  ASSIGN_OR_RETURN(const auto transfer, TransferBuffer::Create(device_, zeros.bytes()));
  const int64_t start = NowNs();
  RETURN_IF_ERROR(Run({plan.get()}, *transfer, InputKind::kSynthetic).status());
  return Sample{*sample, NowNs() - start};
}

std::vector<NamedTensor> NamedCopies(absl::Span<const TensorSpec> specs,
                                     absl::Span<const Tensor> tensors) {
  std::vector<NamedTensor> copies;
  copies.reserve(specs.size());
  for (size_t i = 0; i < specs.size(); ++i) copies.push_back({specs[i].name, tensors[i].Cloned()});
  return copies;
}

absl::Status Session::ReserveOwnTransfer(size_t bytes) {
  if (own_transfer_ != nullptr && own_memory_.bytes().size() >= bytes) return absl::OkStatus();
  own_transfer_.reset();
  ASSIGN_OR_RETURN(own_memory_, Mapping::Anonymous(bytes));
  ASSIGN_OR_RETURN(own_transfer_, TransferBuffer::Create(device_, own_memory_.bytes()));
  return absl::OkStatus();
}

}  // namespace inferry
