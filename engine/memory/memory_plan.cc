#include "engine/memory/memory_plan.h"

#include "absl/strings/str_cat.h"
#include "engine/core/status_macros.h"
#include "engine/core/tensor.h"
#include "engine/core/text.h"

namespace inferry {
namespace {

absl::Status CheckBatch(const Signature& signature, const BatchShape& batch) {
  if (batch.items < 1 || batch.inputs.size() != signature.inputs.size()) {
    return InvalidArgument("a batch has ", batch.items, " items of ", batch.inputs.size(),
                           " inputs; the model takes ", signature.inputs.size(), " inputs");
  }
  for (size_t i = 0; i < batch.inputs.size(); ++i) {
    const TensorSpec& spec = signature.inputs[i];
    if (!IsKnown(batch.inputs[i]) || !Compatible(batch.inputs[i], spec.shape)) {
      return InvalidArgument("input ", Quoted(spec.name), " has items of shape ",
                             ToString(batch.inputs[i]), "; the model takes ", ToString(spec.shape));
    }
  }
  return absl::OkStatus();
}

// Gives the values that nodes write, other than outputs, their places in the arena.
absl::Status PlaceActivations(const Graph& graph, const std::vector<ValueId>& owners,
                              size_t max_buffer_bytes, MemoryPlan& plan) {
  std::vector<Lifetime> lifetimes;
  std::vector<int> lifetime_of(graph.values.size(), -1);
  for (int step = 0; step < std::ssize(graph.nodes); ++step) {
    const Node& node = graph.nodes[step];
    if (node.op->placement() == Placement::kAlias) continue;
    for (const ValueId id : node.inputs) {
      if (const int index = lifetime_of[owners[id]]; index >= 0) lifetimes[index].last_step = step;
    }
    for (const ValueId id : node.outputs) {
      if (ElementCount(plan.shapes[id]) > kMaxElements / plan.items) {
        return absl::ResourceExhaustedError(absl::StrCat(
            graph.Describe(node), ": ", plan.items, " items of shape ", ToString(plan.shapes[id]),
            " are over the limit of ", kMaxElements, " elements; send fewer"));
      }
      if (plan.locations[id].space == Location::Space::kTransfer) continue;
      const size_t bytes = ByteCount(graph.values[id].dtype, plan.shapes[id]) * plan.items;
      lifetime_of[id] = static_cast<int>(lifetimes.size());
      lifetimes.push_back({RoundUp(bytes, kTensorAlignment), step, step});
    }
  }
  ASSIGN_OR_RETURN(plan.arena, PlanArena(lifetimes, max_buffer_bytes - kBufferSlack));
  for (size_t id = 0; id < lifetime_of.size(); ++id) {
    if (lifetime_of[id] < 0) continue;
    const ArenaPlace& place = plan.arena.places[lifetime_of[id]];
    plan.locations[id] = {Location::Space::kArena, place.buffer, place.offset};
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<MemoryPlan> PlanMemory(const Graph& graph, const Signature& signature,
                                      const BatchShape& batch, size_t max_buffer_bytes) {
  RETURN_IF_ERROR(CheckBatch(signature, batch));
  MemoryPlan plan{.items = batch.items};
  ASSIGN_OR_RETURN(plan.shapes, graph.InferShapes(batch.inputs));
  for (const Port& output : graph.outputs) plan.output_shapes.push_back(plan.shapes[output.value]);
  ASSIGN_OR_RETURN(plan.inputs, LayOutBatch(signature.inputs, batch.inputs, batch.items));
  ASSIGN_OR_RETURN(plan.outputs, LayOutBatch(signature.outputs, plan.output_shapes, batch.items,
                                             plan.inputs.end));
  if (plan.transfer_bytes() > max_buffer_bytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the inputs and outputs need ", plan.transfer_bytes(),
                     " bytes and the device's buffers hold at most ", max_buffer_bytes,
                     "; send fewer or smaller items"));
  }

  const std::vector<ValueId> owners = graph.StorageOwners();
  plan.locations.resize(graph.values.size());
  const auto place_ports = [&](const std::vector<Port>& ports, const BatchLayout& layout) {
    for (size_t i = 0; i < ports.size(); ++i) {
      plan.locations[owners[ports[i].value]] = {Location::Space::kTransfer, 0,
                                                layout.tensors[i].offset};
    }
  };
  place_ports(graph.inputs, plan.inputs);
  place_ports(graph.outputs, plan.outputs);
  RETURN_IF_ERROR(PlaceActivations(graph, owners, max_buffer_bytes, plan));
  for (size_t id = 0; id < owners.size(); ++id) plan.locations[id] = plan.locations[owners[id]];
  return plan;
}

}  // namespace inferry
