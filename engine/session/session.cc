#include "engine/session/session.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/device/kernel_option_names.h"

namespace inferry {
namespace {

constexpr size_t kCachedPlans = 64;

}  // namespace

Session::Session(Device& device, Model model) : device_(device), model_(std::move(model)) {}

absl::StatusOr<std::unique_ptr<Session>> Session::Create(Device& device, Model model,
                                                         const Tuning& tuning,
                                                         std::vector<std::string> warnings) {
  auto session = absl::WrapUnique(new Session(device, std::move(model)));
  session->tuning_ = tuning;
  session->warnings_ = std::move(warnings);
  ASSIGN_OR_RETURN(session->executor_, Executor::Create(device, session->model_.graph,
                                                        session->model_.kernels, tuning));
  return session;
}

std::string Session::DescribeKernels() const {
  const std::optional<GpuTarget>& gpu = executor_->gpu();
  const Precision precision = model_.kernels.precision;
  if (!gpu) return precision == Precision::kInt8 ? "wide kernels, int8" : "wide kernels";
  return absl::StrCat(
      "grid kernels, ", NameOf(precision), computes_in_fp16() ? " with half arithmetic" : "",
      gpu->uses_images ? ", images" : ", buffers", ", work-groups of ", gpu->group_size);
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
  if (plans_.size() == kCachedPlans) plans_.pop_back();
  return plans_.emplace_front(std::make_shared<ExecutionPlan>(std::move(plan)));
}

absl::StatusOr<Timings> Session::Run(BatchParts parts, TransferBuffer& transfer, InputKind kind) {
  return executor_->Run(parts, transfer, kind);
}

absl::StatusOr<std::vector<Shape>> Session::InferOutputs(const std::vector<Shape>& inputs) const {
  return inferry::InferOutputs(model_.graph, signature(), inputs);
}

absl::StatusOr<BoundInputs> Session::Bind(absl::Span<const NamedTensor> inputs) const {
  std::vector<GivenTensor> given;
  for (const auto& [name, tensor] : inputs) given.push_back({name, tensor.dtype(), tensor.shape()});
  return BindInputs(signature(), given);
}

absl::Status Session::PutInputs(absl::Span<const NamedTensor> inputs, const BoundInputs& bound,
                                const MemoryPlan& memory) {
  RETURN_IF_ERROR(ReserveOwnTransfer(memory.transfer_bytes()));
  for (size_t i = 0; i < bound.positions.size(); ++i) {
    const absl::Span<const std::byte> bytes = inputs[bound.positions[i]].tensor.bytes();
    const auto& [offset, item_bytes] = memory.inputs.tensors[i];
    std::byte* next = std::copy_n(bytes.data(), bytes.size(), own_memory_.bytes().data() + offset);
    // Padding rows of a fixed batch repeat the first row, so that they fail no check.
    for (int64_t row = bound.batch.items; row < memory.items * signature().fixed_rows; ++row)
      next = std::copy_n(bytes.data(), item_bytes, next);
  }
  return absl::OkStatus();
}

std::vector<NamedTensor> Session::TakeOutputs(const ExecutionPlan& plan) const {
  std::vector<NamedTensor> outputs;
  for (size_t i = 0; i < signature().outputs.size(); ++i) {
    const TensorSpec& spec = signature().outputs[i];
    Tensor output(spec.dtype,
                  StackedShape(signature(), plan.memory.output_shapes[i], plan.batch.items));
    std::copy_n(own_memory_.bytes().data() + plan.memory.outputs.tensors[i].offset,
                output.bytes().size(), output.mutable_bytes().begin());
    outputs.push_back({spec.name, std::move(output)});
  }
  return outputs;
}

absl::StatusOr<Session::Result> Session::Run(absl::Span<const NamedTensor> inputs, InputKind kind) {
  ASSIGN_OR_RETURN(const BoundInputs bound, Bind(inputs));
  ASSIGN_OR_RETURN(const auto plan, Prepare(bound.batch));
  RETURN_IF_ERROR(PutInputs(inputs, bound, plan->memory));
  ASSIGN_OR_RETURN(const Timings timings, Run({plan.get()}, *own_transfer_, kind));
  return Result{TakeOutputs(*plan), timings};
}

absl::StatusOr<Session::Result> Session::Probe(absl::Span<const NamedTensor> inputs,
                                               NodeProbe probe) {
  ASSIGN_OR_RETURN(const BoundInputs bound, Bind(inputs));
  if (bound.batch.items != signature().fixed_rows) {
    return InvalidArgument("the inputs have ", bound.batch.items, " rows; layers are compared on ",
                           signature().fixed_rows);
  }
  ASSIGN_OR_RETURN(const ExecutionPlan plan, Plan(bound.batch, Executor::RowTiling::kNone));
  RETURN_IF_ERROR(PutInputs(inputs, bound, plan.memory));
  RETURN_IF_ERROR(executor_->Probe(plan, *own_transfer_, probe));
  return Result{TakeOutputs(plan)};
}

absl::StatusOr<std::optional<Session::Sample>> Session::WarmUp() {
  const absl::StatusOr<BatchShape> sample = SampleBatch(model_);
  if (!sample.ok()) return std::nullopt;
  ASSIGN_OR_RETURN(const auto plan, Prepare(*sample));
  ASSIGN_OR_RETURN(const Mapping zeros, Mapping::Anonymous(plan->memory.transfer_bytes()));
  ASSIGN_OR_RETURN(const auto transfer, TransferBuffer::Create(device_, zeros.bytes()));
  const auto start = std::chrono::steady_clock::now();
  RETURN_IF_ERROR(Run({plan.get()}, *transfer, InputKind::kSynthetic).status());
  return Sample{*sample,
                std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count()};
}

absl::Status Session::ReserveOwnTransfer(size_t bytes) {
  if (own_transfer_ != nullptr && own_memory_.bytes().size() >= bytes) return absl::OkStatus();
  own_transfer_.reset();
  ASSIGN_OR_RETURN(own_memory_, Mapping::Anonymous(bytes));
  ASSIGN_OR_RETURN(own_transfer_, TransferBuffer::Create(device_, own_memory_.bytes()));
  return absl::OkStatus();
}

}  // namespace inferry
