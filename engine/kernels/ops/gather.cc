#include "engine/ops/gather.h"

#include <cstdint>
#include <vector>

#include "engine/kernels/gpu/support.h"
#include "engine/kernels/registry.h"

namespace inferry {

KernelOr CreateGatherKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  if (node.As<Gather>() == nullptr) return nullptr;
  Macros macros = {{"TYPE_1", TypeMacros(graph, node)["TYPE_1"]},
                   {"WRAPS", node.As<Gather>()->wraps ? "1" : "0"}};
  const int64_t piece_bytes = AddWordMacro(program, graph.values[node.outputs[0]].dtype, macros);
  const auto element_bytes = static_cast<int64_t>(SizeOf(graph.values[node.outputs[0]].dtype));
  return MakeKernel(
      [variant = program.AddVariant("gather", macros), element_bytes, piece_bytes,
       for_gpu = program.gpu().has_value()](const Node& node, const MemoryPlan& plan) {
        const Gather::Layout layout =
            node.As<Gather>()->LayoutOf(plan.shapes[node.inputs[0]], plan.shapes[node.inputs[1]]);
        const int64_t slice_bytes = layout.slice * element_bytes;
        Step step{variant, plan.items * layout.batches * layout.outer * layout.picks,
                  40 + slice_bytes / 32, Tensors(node)};
        step.arguments.insert(
            step.arguments.end(),
            {ItemStride(plan, node.inputs[0]) / layout.slice, ItemStride(plan, node.inputs[1]),
             layout.batches, layout.outer, layout.picks, slice_bytes, int64_t{Rank(layout.indexed)},
             PadLeft(layout.indexed, 1)});
        if (for_gpu) step.units *= CeilDiv(slice_bytes, piece_bytes), step.unit_cost = 1;
        return std::vector{step};
      });
}

}  // namespace inferry
