#include "engine/ops/resize.h"

#include <bit>
#include <cstdint>
#include <vector>

#include "engine/kernels/registry.h"

namespace inferry {

KernelOr CreateResizeKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  if (node.As<Resize>() == nullptr) return nullptr;
  Macros macros = TypeMacros(graph, node);
  macros["NEAREST"] = node.As<Resize>()->options.method == Resize::Method::kNearest ? "1" : "0";
  return MakeKernel([variant = program.AddVariant("resize", macros),
                     lanes = program.target().lanes](const Node& node, const MemoryPlan& plan) {
    const Resize& op = *node.As<Resize>();
    const Shape in = op.AsImages(plan.shapes[node.inputs[0]]);
    const Shape out = op.AsImages(plan.shapes[node.outputs[0]]);
    Step step{variant, plan.items * out[0] * out[1], 10 * out[2] * CeilDiv(out[3], lanes),
              Tensors(node)};
    step.arguments.insert(step.arguments.end(),
                          {in[1], in[2], out[1], out[2], out[3], op.options.outside_value});
    Words taps;
    for (const int which : {0, 1}) {
      const Resize::Filter filter = op.FilterFor(which, in[1 + which], out[1 + which]);
      step.arguments.emplace_back(filter.taps_per_pixel);
      for (const auto& [index, weight] : filter.taps)
        taps.insert(taps.end(), {index, std::bit_cast<int32_t>(weight)});
    }
    step.arguments.emplace_back(std::move(taps));
    return std::vector{step};
  });
}

}  // namespace inferry
