#include "engine/memory/memory_plan.h"

#include "absl/strings/str_cat.h"
#include "engine/core/status_macros.h"
#include "engine/core/tensor.h"
#include "engine/core/text.h"
#include "engine/graph/size_advice.h"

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

absl::StatusOr<Resolution> ResolveItem(const Graph& graph, const Signature& signature,
                                       std::vector<Shape> inputs) {
  for (Shape& shape : inputs) shape = StackedShape(signature, shape, signature.fixed_rows);
  return ResolveOrAdvise(graph, inputs);
}

std::vector<Shape> OutputShapes(const Graph& graph, const Signature& signature,
                                const Resolution& resolution) {
  std::vector<Shape> shapes;
  shapes.reserve(graph.outputs.size());
  for (const Port& output : graph.outputs)
    shapes.push_back(StackedShape(signature, resolution.shapes[output.value], 1));
  return shapes;
}

// Gives the values that nodes write, other than outputs, their places in the arena.
absl::Status PlaceActivations(const Graph& graph, const std::vector<ValueId>& owners,
                              size_t max_buffer_bytes, MemoryPlan& plan) {
  std::vector<Lifetime> lifetimes;
  std::vector<int> lifetime_of(graph.values.size(), -1);
  for (int step = 0; step < std::ssize(graph.nodes); ++step) {
    const Node& node = graph.nodes[step];
    if (!node.writes_memory()) continue;
    for (const ValueId id : node.inputs) {
      if (const int index = lifetime_of[owners[id]]; index >= 0) lifetimes[index].last_step = step;
    }
    for (const ValueId id : node.outputs) {
      if (ElementCount(plan.shapes[id]) > kMaxElements / plan.items) {
        return absl::ResourceExhaustedError(absl::StrCat(
            graph.Describe(node), ": ", plan.items, " items of shape ", ToString(plan.shapes[id]),
            " are over the limit of ", kMaxElements, " elements; send fewer"));
      }
      if (plan.locations[id].space == Location::Space::kOutput) continue;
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

absl::StatusOr<std::vector<Shape>> InferOutputs(const Graph& graph, const Signature& signature,
                                                const std::vector<Shape>& inputs) {
  RETURN_IF_ERROR(CheckBatch(signature, {1, inputs}));
  ASSIGN_OR_RETURN(const Resolution resolution, ResolveItem(graph, signature, inputs));
  return OutputShapes(graph, signature, resolution);
}

absl::StatusOr<MemoryPlan> PlanMemory(const Graph& graph, const Signature& signature,
                                      const BatchShape& batch, size_t max_buffer_bytes) {
  RETURN_IF_ERROR(CheckBatch(signature, batch));
  MemoryPlan plan;
  ASSIGN_OR_RETURN(static_cast<Resolution&>(plan), ResolveItem(graph, signature, batch.inputs));
  plan.items = CeilDiv(batch.items, signature.fixed_rows);
  plan.output_shapes = OutputShapes(graph, signature, plan);
  const int64_t rows = plan.items * signature.fixed_rows;
  ASSIGN_OR_RETURN(plan.inputs, LayOutBatch(signature.inputs, batch.inputs, rows));
  ASSIGN_OR_RETURN(plan.outputs,
                   LayOutBatch(signature.outputs, plan.output_shapes, rows, plan.inputs.end));
  if (plan.transfer_bytes() > max_buffer_bytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the inputs and outputs need ", plan.transfer_bytes(),
                     " bytes and the device's buffers hold at most ", max_buffer_bytes,
                     "; send fewer or smaller items"));
  }

  const std::vector<ValueId> owners = graph.StorageOwners();
  plan.locations.resize(graph.values.size());
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    plan.locations[graph.inputs[i].value] = {Location::Space::kInput, 0,
                                             plan.inputs.tensors[i].offset};
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    plan.locations[owners[graph.outputs[i].value]] = {Location::Space::kOutput, 0,
                                                      plan.outputs.tensors[i].offset};
  }
  RETURN_IF_ERROR(PlaceActivations(graph, owners, max_buffer_bytes, plan));
  for (size_t id = 0; id < owners.size(); ++id) plan.locations[id] = plan.locations[owners[id]];
  return plan;
}

}  // namespace inferry
