#include "engine/session/operand_checks.h"

#include "engine/base/status_macros.h"

namespace inferry {

absl::Status OperandChecks::Fetch(const Node& node, const MemoryPlan& plan,
                                  const TensorPlace& place, const LaunchMemory& memory) {
  using Space = Location::Space;
  const Shape all = {ElementCount(plan.shapes[node.inputs[1]]) * plan.items};
  if (IsEmpty(all)) return absl::OkStatus();
  if (place.space == Space::kInput || place.space == Space::kOutput) {
    const size_t start = place.space == Space::kInput ? memory.inputs_start : memory.outputs_start;
    operands_.push_back(
        {&node, &plan, Tensor(place.type.dtype, all, &transfer_[start + place.offset])});
    return absl::OkStatus();
  }
  operands_.push_back({&node, &plan, Tensor(place.type.dtype, all)});
  const absl::Span<std::byte> bytes = operands_.back().values.mutable_bytes();
  cl_event read = nullptr;
  RETURN_IF_ERROR(
      ClStatus(clEnqueueReadBuffer(device_.queue(), memory.buffers[place.index], CL_FALSE,
                                   place.offset, bytes.size(), bytes.data(), 0, nullptr, &read),
               "clEnqueueReadBuffer"));
  operands_.back().read.reset(read);
  return absl::OkStatus();
}

absl::Status OperandChecks::Check() const {
  for (const auto& [node, plan, values, read] : operands_) {
    if (read != nullptr) RETURN_IF_ERROR(Await(read, "reading an operand"));
    const absl::Status status =
        node->op->CheckOperand(Select(plan->shapes, node->inputs), ToDoubles(values),
                               graph_.values[node->inputs[1]].type().zero_point());
    if (!status.ok()) return Annotate(status, graph_.Describe(*node));
  }
  return absl::OkStatus();
}

}  // namespace inferry
