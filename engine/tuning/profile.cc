#include "engine/tuning/profile.h"

#include <chrono>
#include <set>

#include "engine/base/status_macros.h"
#include "engine/tensor/noise.h"

namespace inferry {

std::vector<NamedTensor> NoiseFor(const Signature& signature, const BatchShape& batch) {
  std::vector<NamedTensor> inputs;
  for (size_t i = 0; i < batch.inputs.size(); ++i) {
    const TensorSpec& spec = signature.inputs[i];
    inputs.push_back(
        {spec.name, Tensor(spec.dtype, StackedShape(signature, batch.inputs[i], batch.items))});
    FillWithNoise(inputs.back().tensor);
  }
  return inputs;
}

absl::StatusOr<Rehearsal> Rehearsal::Create(Device& device, Session& session,
                                            const BatchShape& batch) {
  Rehearsal rehearsal(session);
  ASSIGN_OR_RETURN(rehearsal.plan_, session.Prepare(batch));
  const MemoryPlan& plan = rehearsal.plan_->memory;
  ASSIGN_OR_RETURN(rehearsal.memory_, Mapping::Anonymous(plan.transfer_bytes()));
  ASSIGN_OR_RETURN(rehearsal.transfer_, TransferBuffer::Create(device, rehearsal.memory_.bytes()));
  for (size_t i = 0; i < batch.inputs.size(); ++i) {
    Tensor input(session.signature().inputs[i].dtype,
                 StackedShape(session.signature(), batch.inputs[i], batch.items),
                 &rehearsal.memory_.bytes()[plan.inputs.tensors[i].offset]);
    FillWithNoise(input);
  }
  return rehearsal;
}

absl::StatusOr<Rehearsal::Sample> Rehearsal::Run() {
  const auto start = std::chrono::steady_clock::now();
  ASSIGN_OR_RETURN(const Timings timings,
                   session_->Run({plan_.get()}, *transfer_, InputKind::kSynthetic));
  return Sample{std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count(),
                timings};
}

absl::StatusOr<std::vector<int64_t>> Rehearsal::TimeLaunches() {
  return session_->TimeLaunches(*plan_, *transfer_);
}

LaunchWork WorkOf(const Graph& graph, const MemoryPlan& memory,
                  const ExecutionPlan::Launch& launch) {
  LaunchWork work;
  std::set<ValueId> tensors;
  for (const int index : launch.nodes) {
    const Node& node = graph.nodes[index];
    work.multiply_adds += node.op->MultiplyAddsPerOutput(Select(memory.shapes, node.inputs)) *
                          ElementCount(memory.shapes[node.outputs[0]]) * memory.items;
    tensors.insert(node.inputs.begin(), node.inputs.end());
    tensors.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const ValueId id : tensors) {
    if (memory.locations[id].space == Location::Space::kRowTile) continue;
    const Value& value = graph.values[id];
    work.bytes += static_cast<int64_t>(ByteCount(value.dtype, memory.shapes[id])) *
                  (value.is_constant ? 1 : memory.items);
  }
  return work;
}

}  // namespace inferry
