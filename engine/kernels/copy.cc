#include <algorithm>
#include <cstdint>
#include <vector>

#include "engine/kernels/registry.h"
#include "engine/ops/rearrange.h"

namespace inferry {
namespace {

constexpr int64_t kPieceBytes = 4096;

// The kernel finds its place anew for each line, so a transposition to a few channels goes along
// the axis before them.
Shape WalkingOrder(const CopyRegion& region) {
  constexpr int64_t kShortLine = 8;
  const int last = Rank(region.sizes) - 1;
  const bool is_short = last > 0 && region.in_strides[last] != 1 &&
                        region.sizes[last] < kShortLine &&
                        region.sizes[last - 1] > region.sizes[last];
  return MovingAxis(last + 1, is_short ? last - 1 : last, last);
}

Step PlanRegion(int variant, int64_t element_bytes, const CopyRegion& region, const Node& node,
                const MemoryPlan& plan) {
  const ValueId input = node.inputs[region.input];
  const ValueId output = node.outputs[0];
  StridedAxes axes(2);
  axes.Append(plan.items,
              {ItemStride(plan, input) * element_bytes, ItemStride(plan, output) * element_bytes});
  for (const int64_t axis : WalkingOrder(region)) {
    axes.Append(region.sizes[axis], {region.in_strides[axis] * element_bytes,
                                     region.out_strides[axis] * element_bytes});
  }
  axes.Append(element_bytes, {1, 1});
  const int64_t run_bytes = axes.TakeContiguousRun();
  Step step{variant,
            axes.count() * CeilDiv(run_bytes, kPieceBytes),
            4 + std::min(run_bytes, kPieceBytes) / 32,
            {TensorArgument{input}, TensorArgument{output}}};
  axes.AppendTo(step);
  step.arguments.insert(
      step.arguments.end(),
      {region.in_start * element_bytes, region.out_start * element_bytes, run_bytes, kPieceBytes});
  return step;
}

}  // namespace

KernelOr CreateCopyKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  if (node.As<Rearrange>() == nullptr) return nullptr;
  const auto element_bytes = static_cast<int64_t>(SizeOf(graph.values[node.outputs[0]].dtype));
  return MakeKernel([variant = program.AddVariant("copy"), element_bytes](const Node& node,
                                                                          const MemoryPlan& plan) {
    std::vector<Step> steps;
    for (const CopyRegion& region : node.As<Rearrange>()->Regions(Select(plan.shapes, node.inputs),
                                                                  plan.shapes[node.outputs[0]])) {
      if (!IsEmpty(region.sizes))
        steps.push_back(PlanRegion(variant, element_bytes, region, node, plan));
    }
    return steps;
  });
}

}  // namespace inferry
