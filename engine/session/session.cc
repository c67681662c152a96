#include "engine/session/session.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/memory/memory.h"
#include "engine/core/status_macros.h"
#include "engine/session/tuning_cache.h"

namespace inferry {
namespace {

constexpr size_t kCachedPlans = 64;

}  // namespace

Session::Session(Device& device, Model model) : device_(device), model_(std::move(model)) {}

absl::StatusOr<std::unique_ptr<Session>> Session::Create(Device& device, Model model) {
  const Tuning tuning = LoadTuning(device, model.graph);
  return Create(device, std::move(model), tuning);
}

absl::StatusOr<std::unique_ptr<Session>> Session::Create(Device& device, Model model,
                                                         const Tuning& tuning) {
  auto session = absl::WrapUnique(new Session(device, std::move(model)));
  ASSIGN_OR_RETURN(session->executor_, Executor::Create(device, session->model_.graph, tuning));
  return session;
}

absl::StatusOr<std::shared_ptr<const ExecutionPlan>> Session::Prepare(const BatchShape& batch) {
  if (const auto found = std::ranges::find(plans_, batch, &ExecutionPlan::batch);
      found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
    return plans_.front();
  }
  ASSIGN_OR_RETURN(MemoryPlan memory,
                   PlanShapes(model_.graph, signature(), batch, device_.max_buffer_bytes()));
  ASSIGN_OR_RETURN(ExecutionPlan plan, executor_->Plan(batch, std::move(memory)));
  if (plans_.size() == kCachedPlans) plans_.pop_back();
  return plans_.emplace_front(std::make_shared<ExecutionPlan>(std::move(plan)));
}

absl::StatusOr<Timings> Session::Run(BatchParts parts, TransferBuffer& transfer) {
  return executor_->Run(parts, transfer);
}

absl::StatusOr<std::vector<Shape>> Session::InferOutputs(const std::vector<Shape>& inputs) const {
  return inferry::InferOutputs(model_.graph, signature(), inputs);
}

absl::StatusOr<Session::Result> Session::Run(absl::Span<const NamedTensor> inputs) {
  std::vector<GivenTensor> given;
  for (const auto& [name, tensor] : inputs) given.push_back({name, tensor.dtype(), tensor.shape()});
  ASSIGN_OR_RETURN(const BoundInputs bound, BindInputs(signature(), given));
  ASSIGN_OR_RETURN(const auto plan, Prepare(bound.batch));
  const MemoryPlan& memory = plan->memory;
  RETURN_IF_ERROR(ReserveOwnTransfer(memory.transfer_bytes()));
  std::byte* base = own_memory_.bytes().data();
  for (size_t i = 0; i < bound.positions.size(); ++i) {
    const absl::Span<const std::byte> bytes = inputs[bound.positions[i]].tensor.bytes();
    std::copy_n(bytes.data(), bytes.size(), base + memory.inputs.tensors[i].offset);
  }

  Result result;
  ASSIGN_OR_RETURN(result.timings, Run({plan.get()}, *own_transfer_));
  for (size_t i = 0; i < signature().outputs.size(); ++i) {
    const TensorSpec& spec = signature().outputs[i];
    Tensor output(spec.dtype,
                  StackedShape(signature(), memory.output_shapes[i], bound.batch.items));
    std::copy_n(base + memory.outputs.tensors[i].offset, output.bytes().size(),
                output.mutable_bytes().begin());
    result.outputs.push_back({spec.name, std::move(output)});
  }
  return result;
}

absl::StatusOr<std::optional<Session::Sample>> Session::WarmUp() {
  const absl::StatusOr<BatchShape> sample = SampleBatch(model_);
  if (!sample.ok()) return std::nullopt;
  ASSIGN_OR_RETURN(const auto plan, Prepare(*sample));
  ASSIGN_OR_RETURN(const Mapping zeros, Mapping::Anonymous(plan->memory.transfer_bytes()));
  ASSIGN_OR_RETURN(const auto transfer, TransferBuffer::Create(device_, zeros.bytes()));
  const auto start = std::chrono::steady_clock::now();
  RETURN_IF_ERROR(Run({plan.get()}, *transfer).status());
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
