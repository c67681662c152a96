#include "engine/memory/memory_plan.h"

#include <algorithm>
#include <map>
#include <random>
#include <vector>

#include "engine/graph/interpreter.h"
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

// The arena and the transfer memory, where a plan puts FP32 rows.
class Memory {
 public:
  explicit Memory(const MemoryPlan& plan)
      : plan_(plan), transfer_(plan.transfer_bytes() / 4), arena_(plan.arena.planned_bytes / 4) {}

  void Write(ValueId id, const Tensor& row) {
    rows_.emplace(id, ValuesOf(row));
    for (int item = 0; item < plan_.items; ++item)
      std::ranges::copy(rows_.at(id), Row(id, item).begin());
  }

  bool IsIntact(ValueId id) {
    for (int item = 0; item < plan_.items; ++item) {
      if (!std::ranges::equal(Row(id, item), rows_.at(id))) return false;
    }
    return true;
  }

 private:
  absl::Span<float> Row(ValueId id, int item) {
    const Location& place = plan_.locations[id];
    const int64_t length = plan_.shapes[id][1];
    return absl::MakeSpan(place.space == Location::Space::kArena ? arena_ : transfer_)
        .subspan(place.offset / 4 + item * std::max(plan_.storage[id].pitch, length), length);
  }

  const MemoryPlan& plan_;
  std::vector<float> transfer_;
  std::vector<float> arena_;
  std::map<ValueId, std::vector<float>> rows_;
};

// Plays the graph through, with each result written where the plan says.
TEST(MemoryPlan, NoTensorOfARandomGraphIsOverwrittenWhileItIsNeeded) {
  std::mt19937 random(1);
  int shared = 0;
  int with_parts = 0;
  for (int round = 0; round < 300; ++round) {
    SCOPED_TRACE(round);
    const Model model = Must(PrepareModel(RandomGraph(random)));
    const Graph& graph = model.graph;
    const MemoryPlan plan =
        Must(PlanMemory(graph, model.signature, {1 + round % 3, graph.InputShapes()}));
    uint64_t apart = 0;
    for (const Node& node : graph.nodes) {
      const ValueId id = node.outputs[0];
      if (node.writes_memory() && plan.locations[id].space == Location::Space::kArena)
        apart +=
            RoundUp(ByteCount(DType::kFloat32, plan.shapes[id]) * plan.items, kTensorAlignment);
    }
    shared += plan.arena.planned_bytes < plan.arena.unshared_bytes ? 1 : 0;
    with_parts += plan.arena.unshared_bytes < apart ? 1 : 0;

    Memory memory(plan);
    const auto is_intact = [&](ValueId id) { return memory.IsIntact(id); };
    const Tensor input = RandomTensor({1, 40}, random);
    memory.Write(graph.inputs[0].value, input);
    Must(Interpret(graph, {input}, [&](int /*step*/, const Node& node, absl::Span<Tensor> results) {
      memory.Write(node.outputs[0], results[0]);
      EXPECT_TRUE(std::ranges::all_of(node.inputs, is_intact));
    }));
    for (const Port& output : graph.outputs) ASSERT_TRUE(is_intact(output.value));
  }
  EXPECT_GT(shared, 150);
  EXPECT_GT(with_parts, 100);
}

}  // namespace
}  // namespace inferry
