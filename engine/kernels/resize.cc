#include "engine/ops/resize.h"

#include <cstdint>
#include <vector>

#include "engine/kernels/registry.h"

namespace inferry {

KernelOr CreateResizeKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  if (node.As<Resize>() == nullptr) return nullptr;
  Macros macros = TypeMacros(graph, node);
  macros["NEAREST"] = node.As<Resize>()->options.nearest ? "1" : "0";
  return MakeKernel([variant = program.AddVariant("resize", macros),
                     lanes = program.target().lanes](const Node& node, const MemoryPlan& plan) {
    const Resize& op = *node.As<Resize>();
    const Shape& in = plan.shapes[node.inputs[0]];
    const Shape& out = plan.shapes[node.outputs[0]];
    Step step{variant, plan.items * out[0] * out[1], 10 * out[2] * CeilDiv(out[3], lanes),
              Tensors(node)};
    step.arguments.insert(step.arguments.end(), {in[1], in[2], out[1], out[2], out[3],
                                                 int64_t{op.options.align_corners ? 1 : 0}});
    for (const int axis : {1, 2}) {
      const Resize::AxisMap map = op.MapAxis(in[axis], out[axis]);
      step.arguments.insert(step.arguments.end(), {map.offset, map.scale, map.shift});
    }
    return std::vector{step};
  });
}

}  // namespace inferry
