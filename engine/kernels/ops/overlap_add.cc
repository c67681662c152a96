#include "engine/ops/overlap_add.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "engine/kernels/gpu/support.h"
#include "engine/kernels/registry.h"

namespace inferry {

KernelOr CreateOverlapAddKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  if (node.As<OverlapAdd>() == nullptr) return nullptr;
  Macros macros = TypeMacros(graph, node);
  AddSliceMacros(program, graph, node, {graph.values[node.outputs[0]].shape.back()}, macros);
  return MakeKernel([variant = program.AddVariant("overlap_add", macros), lanes = program.lanes(),
                     for_gpu = program.gpu().has_value()](const Node& node,
                                                          const MemoryPlan& plan) {
    const OverlapAdd& op = *node.As<OverlapAdd>();
    const Shape in = AsImage(plan.shapes[node.inputs[0]]);
    const Shape out = AsImage(plan.shapes[node.outputs[0]]);
    Step step{variant, plan.items * out[0] * out[1], 20 * out[2] * CeilDiv(out[3], lanes),
              Tensors(node)};
    step.goes_by_rows = true;
    step.reach = [y = op.window.Fitted(op.window.y, out[1])](RowRange rows) {
      const auto patches_from = [&](int64_t row) {
        return CeilDiv(std::max<int64_t>(row + y.margin_before, 0), y.stride);
      };
      return RowRange{patches_from(rows.first - y.span() + 1), patches_from(rows.end)};
    };
    AppendGeometry(op.window, out, in, step);
    step.arguments.insert(step.arguments.end(), {ItemStride(plan, node.inputs[1]), out[0] * out[1],
                                                 out[3], op.clamp.low, op.clamp.high});
    if (!for_gpu) return std::vector{step};
    const int64_t reach_y = std::min(CeilDiv(op.window.y.span(), op.window.y.stride), in[1]);
    const int64_t reach_x = std::min(CeilDiv(op.window.x.span(), op.window.x.stride), in[2]);
    step.arguments.emplace_back(reach_x);
    return FoldInStages(step, {step.units * out[2] * Slices(out[3]), reach_y * reach_x, 10});
  });
}

}  // namespace inferry
