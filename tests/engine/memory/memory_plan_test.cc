#include "engine/memory/memory_plan.h"

#include <algorithm>
#include <random>
#include <vector>

#include "engine/ops/elementwise.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reshape.h"
#include "tests/support/graphs.h"

namespace inferry {
namespace {

// Branches, joins, aliases and several outputs, over rows of many lengths.
Graph RandomGraph(std::mt19937& random) {
  GraphBuilder b;
  std::vector<ValueId> values = {b.Input({1, 40})};
  const auto any = [&] {
    return values[values.size() - 1 - random() % std::min<size_t>(values.size(), 6)];
  };
  for (size_t steps = 5 + random() % 40; steps > 0; --steps) {
    const ValueId input = any();
    const int64_t length = b.shape(input)[1];
    const size_t kind = length > 2000 ? 0 : random() % 4;
    values.push_back(
        kind == 0   ? b.Add(Slice(1, {0, static_cast<int64_t>(1 + random() % length)}), {input})
        : kind == 1 ? b.Add(Concat(1), {input, any()})
        : kind == 2 ? b.Add(Reshape({1, length}), {input})
                    : b.Add(Elementwise(kTanh), {input}));
  }
  return b.Finish({values.back(), any()});
}

// Plays the graph through, marking each byte with the value that was last written there.
TEST(MemoryPlan, NoTensorOfARandomGraphIsOverwrittenWhileItIsNeeded) {
  std::mt19937 random(1);
  int shared = 0;
  for (int round = 0; round < 300; ++round) {
    const Model model = Must(PrepareModel(RandomGraph(random)));
    const Graph& graph = model.graph;
    const MemoryPlan plan =
        Must(PlanMemory(graph, model.signature, {1 + round % 3, graph.InputShapes()}));
    shared += plan.arena.planned_bytes < plan.arena.unshared_bytes ? 1 : 0;
    std::vector<ValueId> transfer(plan.transfer_bytes(), -1);
    std::vector<ValueId> arena(plan.arena.planned_bytes, -1);
    const auto bytes_of = [&](ValueId id) {
      const Location& place = plan.locations[id];
      return absl::MakeSpan(place.space == Location::Space::kArena ? arena : transfer)
          .subspan(place.offset, ByteCount(DType::kFloat32, plan.shapes[id]) * plan.items);
    };
    const std::vector<ValueId> owners = graph.StorageOwners();
    const auto is_intact = [&](ValueId id) {
      return std::ranges::count(bytes_of(id), owners[id]) ==
             4 * ElementCount(plan.shapes[id]) * plan.items;
    };

    std::ranges::fill(bytes_of(graph.inputs[0].value), graph.inputs[0].value);
    for (const Node& node : graph.nodes) {
      if (node.op->placement() == Placement::kAlias) continue;
      std::ranges::fill(bytes_of(node.outputs[0]), node.outputs[0]);
      ASSERT_TRUE(std::ranges::all_of(node.inputs, is_intact)) << "round " << round;
    }
    for (const Port& output : graph.outputs)
      ASSERT_TRUE(is_intact(output.value)) << "round " << round;
  }
  EXPECT_GT(shared, 150);
}

}  // namespace
}  // namespace inferry
