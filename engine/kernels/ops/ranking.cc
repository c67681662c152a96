#include "engine/ops/ranking.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "engine/base/status_macros.h"
#include "engine/kernels/gpu/support.h"
#include "engine/kernels/registry.h"

namespace inferry {

namespace {

// The steps of gpu/ranking.cl's merge sort. `step` has a unit for each line.
std::vector<Step> MergeInSteps(const Step& step, int64_t length, int64_t count) {
  const size_t area =
      RoundUp<size_t>(step.units * (length + count) * sizeof(int32_t), kTensorAlignment);
  std::vector<Step> steps;
  for (int64_t run = 1; run == 1 || run < length; run *= 2) {
    const size_t to = steps.size() % 2 * area;
    Step& next = steps.emplace_back(step);
    next.units *= CeilDiv(length, run) * std::min(run, count);
    next.unit_cost = 64;
    next.scratch_bytes = 2 * area;
    next.arguments.insert(next.arguments.begin(),
                          {ScratchArgument{area - to}, ScratchArgument{to}, run});
  }
  return steps;
}

}  // namespace

KernelOr CreateRankingKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  const auto* extreme = node.As<ArgExtreme>();
  const auto* top = node.As<TopIndices>();
  if (extreme == nullptr && top == nullptr) return nullptr;
  Macros macros = TypeMacros(graph, node);
  macros["TOP_K"] = top != nullptr ? "1" : "0";
  macros["SMALLEST"] = extreme != nullptr && !extreme->largest ? "1" : "0";
  const int axis = top != nullptr ? Rank(graph.values[node.inputs[0]].shape) - 1 : extreme->axis;

  RETURN_IF_ERROR(AddIntegerMacros(program, graph, node.inputs, {}, macros));
  return MakeKernel(
      [variant = program.AddVariant("ranking", macros), axis, for_gpu = program.gpu().has_value()](
          const Node& node, const MemoryPlan& plan) {
        const Shape& shape = plan.shapes[node.inputs[0]];
        const int64_t count = node.As<TopIndices>() != nullptr ? node.As<TopIndices>()->k : 1;
        Step step{variant, plan.items * ElementCount(shape) / shape[axis], 20 + 4 * shape[axis],
                  Tensors(node)};
        const int64_t stride = ElementCount(absl::MakeConstSpan(shape).subspan(axis + 1));
        step.arguments.insert(step.arguments.end(), {shape[axis], stride, count});
        if (!for_gpu) return std::vector{step};
        if (node.As<TopIndices>() != nullptr) return MergeInSteps(step, shape[axis], count);
        return FoldInStages(step,
                            {step.units, shape[axis], 2, sizeof(int32_t), /*by_part=*/stride == 1});
      });
}

}  // namespace inferry
