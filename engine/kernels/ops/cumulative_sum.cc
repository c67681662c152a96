#include "engine/ops/cumulative_sum.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "engine/base/status_macros.h"
#include "engine/kernels/gpu/support.h"
#include "engine/kernels/registry.h"

namespace inferry {

KernelOr CreateCumulativeSumKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  if (node.As<CumulativeSum>() == nullptr) return nullptr;
  Macros macros = TypeMacros(graph, node);
  RETURN_IF_ERROR(AddIntegerMacros(program, graph, node.inputs, node.outputs, macros));
  return MakeKernel([variant = program.AddVariant("cumulative_sum", macros),
                     lanes = program.lanes()](const Node& node, const MemoryPlan& plan) {
    // A step goes on from the one before, which keeps a GPU's loops short.
    constexpr int64_t kTermsInStep = 4096;
    const Shape& shape = plan.shapes[node.inputs[0]];
    const int axis = node.As<CumulativeSum>()->axis;
    const int64_t inner = DenseStrides(shape)[axis];
    const int64_t outer = plan.items * ElementCount(shape) / shape[axis] / inner;
    std::vector<Step> steps;
    for (int64_t first = 0; first < shape[axis]; first += kTermsInStep) {
      const int64_t end = std::min(first + kTermsInStep, shape[axis]);
      Step& step = steps.emplace_back(
          Step{variant, outer * CeilDiv(inner, lanes), 4 * (end - first), Tensors(node)});
      step.arguments.insert(step.arguments.end(), {shape[axis], inner, first, end});
    }
    return steps;
  });
}

}  // namespace inferry
