#include "engine/kernels/cpu/row_graph.h"

#include <algorithm>

#include "engine/tensor/tensor.h"

namespace inferry {
namespace {

int64_t RowsOf(const Shape& shape) {
  return Rank(shape) == 4 && shape[0] == 1 && !IsEmpty(shape) ? shape[1] : 0;
}

// A node without steps has its inputs in place already.
bool GoesByRows(const Node& node, const MemoryPlan& plan, absl::Span<const Step> steps) {
  if (node.placement() != Placement::kDevice || node.outputs.size() != 1) return false;
  const auto has_same_rows = [&](ValueId id) {
    return RowsOf(plan.shapes[id]) == RowsOf(plan.shapes[node.outputs[0]]);
  };
  return steps.empty() ? std::ranges::all_of(node.inputs, has_same_rows)
                       : std::ranges::all_of(steps, &Step::goes_by_rows);
}

void FindUsers(const Graph& graph, const MemoryPlan& plan, std::vector<RowStage>& stages) {
  std::vector<int> stage_of(graph.nodes.size());
  for (int i = 0; i < std::ssize(stages); ++i) stage_of[stages[i].node] = i;
  std::vector<Use> uses(graph.values.size());
  for (const Use& use : UsesOfRoots(graph, plan.storage, stage_of)) uses[use.root] = use;
  // Pieces of a tensor that was reshaped in between disagree on what a row is.
  std::vector<bool> has_mixed_rows(graph.values.size());
  for (const RowStage& stage : stages) {
    if (stage.rows != RowsOf(plan.shapes[stage.root])) has_mixed_rows[stage.root] = true;
  }
  for (RowStage& stage : stages) {
    const bool is_inner =
        plan.locations[stage.root].space == Location::Space::kArena && !has_mixed_rows[stage.root];
    stage.first_user = uses[stage.root].first_step;
    stage.last_user = is_inner ? uses[stage.root].last_step : static_cast<int>(stages.size());
  }
}

}  // namespace

std::vector<RowStage> RowStages(const Graph& graph, const MemoryPlan& plan,
                                absl::Span<const std::vector<Step>> steps) {
  const auto bytes_of = [&](ValueId id) {
    return static_cast<int64_t>(ByteCount(graph.values[id].dtype, plan.shapes[id]));
  };
  const std::vector<ValueId> owners = graph.StorageOwners();
  std::vector<int> writers(graph.values.size(), -1);
  std::vector<RowStage> stages;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    if (!node.writes_memory()) continue;
    const Shape& shape = plan.shapes[node.outputs[0]];
    const ValueId root = plan.storage[node.outputs[0]].root;
    for (const ValueId id : node.outputs) writers[id] = static_cast<int>(stages.size());
    RowStage& stage =
        stages.emplace_back(RowStage{.node = index, .root = root, .root_bytes = bytes_of(root)});
    if (RowsOf(shape) == 0 || !GoesByRows(node, plan, steps[index])) continue;
    stage.rows = shape[1];
    stage.width = shape[2];
    for (const Step& step : steps[index]) stage.cost += step.units / plan.items * step.unit_cost;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      (graph.values[id].is_constant ? stage.constant_bytes : stage.input_bytes) += bytes_of(id);
      if (writers[owners[id]] < 0) continue;
      Reach reach = i == 0 && !steps[index].empty() ? steps[index][0].reach : nullptr;
      if (plan.shapes[id] != plan.shapes[owners[id]] ||
          (!reach && RowsOf(plan.shapes[id]) != stage.rows))
        reach = AllRows;
      stage.sources.push_back({writers[owners[id]], std::move(reach)});
    }
  }
  FindUsers(graph, plan, stages);
  return stages;
}

RowRange RowsNeeded(absl::Span<const RowStage> stages, const RowStage::Source& source,
                    RowRange rows) {
  if (source.reach) rows = source.reach(rows);
  const int64_t count = stages[source.stage].rows;
  return {std::clamp<int64_t>(rows.first, 0, count), std::clamp<int64_t>(rows.end, 0, count)};
}

}  // namespace inferry
