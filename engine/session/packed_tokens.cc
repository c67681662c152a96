#include "engine/session/packed_tokens.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>
#include <variant>

#include "absl/functional/function_ref.h"
#include "engine/base/status_macros.h"
#include "engine/kernels/weighted.h"
#include "engine/ops/layer_norm.h"

namespace inferry {
namespace {

using Space = Location::Space;

bool IsDense(const Node& node) { return LayerOf(node).As<Dense>() != nullptr; }

void Renumber(Step& step, absl::FunctionRef<ValueId(ValueId)> new_id) {
  for (Argument& argument : step.arguments) {
    if (auto* tensor = std::get_if<TensorArgument>(&argument))
      tensor->value = new_id(tensor->value);
  }
}

std::vector<ValueId> TensorsOf(const Node& node) {
  std::vector<ValueId> ids = node.inputs;
  ids.insert(ids.end(), node.outputs.begin(), node.outputs.end());
  return ids;
}

class TokenPacker {
 public:
  TokenPacker(const Graph& graph, BatchParts parts)
      : graph_(graph), parts_(parts), owners_(graph.StorageOwners()), is_joined_(owners_.size()) {
    std::vector<bool> is_whole(owners_.size(), true);
    for (const ExecutionPlan* part : parts) {
      for (size_t id = 0; id < owners_.size(); ++id) {
        const ValueId root = part->memory.storage[id].root;
        if (root != owners_[id]) is_whole[root] = is_whole[owners_[id]] = false;
        if (part->memory.locations[id].space != Space::kArena) is_whole[id] = false;
      }
    }
    for (const Node& node : graph.nodes) {
      const std::vector<ValueId> ids = TensorsOf(node);
      const auto suits = [&](ValueId id) {
        return graph.values[id].is_constant ? id != node.inputs[0] : is_whole[owners_[id]];
      };
      is_merged_.push_back(!node.is_planned && (IsDense(node) || node.As<LayerNorm>() != nullptr) &&
                           std::ranges::all_of(ids, suits));
      for (const ValueId id : is_merged_.back() ? ids : std::vector<ValueId>())
        is_joined_[owners_[id]] = !graph.values[id].is_constant;
    }
  }

  absl::Status Place(const MemoryLimits& limits, MemoryPlan& memory) const {
    // One block of the arena holds a root value of all parts.
    std::map<ValueId, size_t> blocks;
    std::vector<Lifetime> lifetimes;
    std::vector<std::map<ValueId, size_t>> starts(parts_.size());
    std::vector<int> times(graph_.nodes.size());
    std::iota(times.begin(), times.end(), 0);
    for (size_t n = 0; n < parts_.size(); ++n) {
      const MemoryPlan& own = parts_[n]->memory;
      for (const auto& [id, first, last] : UsesOfRoots(graph_, own.storage, times)) {
        if (own.locations[id].space != Space::kArena) continue;
        if (blocks.emplace(id, lifetimes.size()).second) lifetimes.push_back({0, first, last});
        Lifetime& block = lifetimes[blocks[id]];
        starts[n][id] = is_joined_[id] ? block.bytes : RoundUp(block.bytes, kTensorAlignment);
        block = {starts[n][id] + ByteCount(graph_.values[id].dtype, own.shapes[id]) * own.items,
                 std::min(block.first_step, first), std::max(block.last_step, last)};
      }
    }
    for (Lifetime& block : lifetimes)
      block.bytes =
          RoundUp(block.bytes, kTensorAlignment) + (limits.keeps_tensors_apart ? kBufferSlack : 0);
    ASSIGN_OR_RETURN(memory.arena, PlanArena(lifetimes, limits.max_buffer_bytes - kBufferSlack));

    size_t inputs_start = 0;
    size_t outputs_start = 0;
    for (size_t n = 0; n < parts_.size(); ++n) {
      const MemoryPlan& own = parts_[n]->memory;
      memory.storage.insert(memory.storage.end(), own.storage.begin(), own.storage.end());
      for (size_t id = 0; id < owners_.size(); ++id) {
        Location& location = memory.locations.emplace_back(own.locations[id]);
        if (location.space == Space::kInput) location.offset += inputs_start;
        if (location.space == Space::kOutput) location.offset += outputs_start - own.outputs.begin;
        const auto start = starts[n].find(own.storage[id].root);
        if (start == starts[n].end()) continue;
        const ArenaPlace& place = memory.arena.places[blocks[start->first]];
        location = {Space::kArena, place.buffer,
                    place.offset + start->second + own.storage[id].offset};
      }
      inputs_start += own.inputs.end;
      outputs_start += own.outputs.end - own.outputs.begin;
    }
    return absl::OkStatus();
  }

  void AppendSteps(size_t index, const Kernel& kernel, std::vector<Step>& steps) const {
    const auto has_steps = [&](const ExecutionPlan* part) {
      return !part->steps_by_node[index].empty();
    };
    if (is_merged_[index] && std::ranges::all_of(parts_, has_steps))
      return AppendMerged(graph_.nodes[index], kernel, steps);
    for (size_t n = 0; n < parts_.size(); ++n) {
      for (const Step& step : parts_[n]->steps_by_node[index]) {
        Renumber(steps.emplace_back(step),
                 [&](ValueId id) { return static_cast<ValueId>(n * owners_.size()) + id; });
      }
    }
  }

 private:
  // Plans the node for one item that has all rows. They start where the first part's do.
  void AppendMerged(const Node& node, const Kernel& kernel, std::vector<Step>& steps) const {
    const std::vector<ValueId> ids = TensorsOf(node);
    int64_t rows = 0;
    for (const ExecutionPlan* part : parts_)
      rows += part->memory.items * PixelsOf(part->memory.shapes[node.outputs[0]]);
    MemoryPlan plan = PlanOfValues(parts_[0]->memory, ids);
    const int64_t own_rows = PixelsOf(plan.shapes.back());
    plan.items = 1;
    for (size_t i = 0; i < ids.size(); ++i) {
      if (!graph_.values[ids[i]].is_constant)
        plan.shapes[i] = {rows, ElementCount(plan.shapes[i]) / own_rows};
    }
    Node merged = {node.op,
                   std::vector<ValueId>(node.inputs.size()),
                   {static_cast<ValueId>(node.inputs.size())}};
    std::iota(merged.inputs.begin(), merged.inputs.end(), 0);
    for (Step& step : kernel.Plan(merged, plan))
      Renumber(steps.emplace_back(std::move(step)), [&](ValueId id) { return ids[id]; });
  }

  const Graph& graph_;
  BatchParts parts_;
  std::vector<ValueId> owners_;
  std::vector<bool> is_joined_;  // By value: the parts' tensors have no gaps between them.
  std::vector<bool> is_merged_;  // By node.
};

}  // namespace

bool GainsByPacking(const Graph& graph) {
  int64_t balance = 0;
  for (const Node& node : graph.nodes) {
    if (EpilogueOf(*LayerOf(node).op) == nullptr) continue;
    const bool varies = IsDense(node) && !IsKnown(graph.values[node.outputs[0]].shape);
    balance += (varies ? 1 : -1) * ElementCount(graph.values[node.inputs[kWeightsInput]].shape);
  }
  return balance > 0;
}

int64_t CountTokens(const Graph& graph, const MemoryPlan& plan) {
  int64_t rows = 0;
  for (const Node& node : graph.nodes) {
    if (IsDense(node)) rows = std::max(rows, PixelsOf(plan.shapes[node.outputs[0]]));
  }
  return rows * plan.items;
}

absl::StatusOr<PackedSteps> PackTokens(const Graph& graph,
                                       absl::Span<const std::unique_ptr<Kernel>> kernels,
                                       BatchParts parts, const MemoryLimits& limits) {
  const TokenPacker packer(graph, parts);
  PackedSteps packed;
  RETURN_IF_ERROR(packer.Place(limits, packed.memory));
  for (size_t index = 0; index < kernels.size(); ++index) {
    if (kernels[index] != nullptr) packer.AppendSteps(index, *kernels[index], packed.steps);
  }
  return packed;
}

}  // namespace inferry
