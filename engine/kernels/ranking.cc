#include "engine/ops/ranking.h"

#include <cstdint>
#include <vector>

#include "engine/kernels/registry.h"

namespace inferry {

KernelOr CreateRankingKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  const auto* extreme = node.As<ArgExtreme>();
  const auto* top = node.As<TopIndices>();
  if (extreme == nullptr && top == nullptr) return nullptr;
  Macros macros = TypeMacros(graph, node);
  macros["TOP_K"] = top != nullptr ? "1" : "0";
  macros["SMALLEST"] = extreme != nullptr && !extreme->largest ? "1" : "0";
  const int axis = top != nullptr ? Rank(graph.values[node.inputs[0]].shape) - 1 : extreme->axis;

  return MakeKernel([variant = program.AddVariant("ranking", macros), axis](
                        const Node& node, const MemoryPlan& plan) {
    const Shape& shape = plan.shapes[node.inputs[0]];
    const int64_t count = node.As<TopIndices>() != nullptr ? node.As<TopIndices>()->k : 1;
    Step step{variant, plan.items * ElementCount(shape) / shape[axis], 20 + 4 * shape[axis],
              Tensors(node)};
    step.arguments.insert(
        step.arguments.end(),
        {shape[axis], ElementCount(absl::MakeConstSpan(shape).subspan(axis + 1)), count});
    return std::vector{step};
  });
}

}  // namespace inferry
