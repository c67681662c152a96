#include "engine/ops/layer_norm.h"

#include <cstdint>
#include <vector>

#include "engine/kernels/gpu/support.h"
#include "engine/kernels/registry.h"

namespace inferry {

KernelOr CreateLayerNormKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  const auto* op = node.As<LayerNorm>();
  if (op == nullptr) return nullptr;
  const int64_t length = graph.values[node.inputs[0]].shape.back();
  Macros macros = TypeMacros(graph, node);
  macros["IS_RMS"] = op->is_rms ? "1" : "0";
  AddSliceMacros(program, graph, node, {length}, macros);
  const int64_t team = HasTeamsFor(program, length) ? program.Choose<int64_t>({kTeam, 1}) : 1;
  AddTeamMacros(program, team, macros);
  return MakeKernel([variant = program.AddVariant("layer_norm", macros), length, team,
                     lanes = program.lanes()](const Node& node, const MemoryPlan& plan) {
    Step step{variant, plan.items * PixelsOf(plan.shapes[node.inputs[0]]) * team,
              12 * CeilDiv(length, lanes * team), Tensors(node)};
    step.arguments.insert(step.arguments.end(), {length, node.As<LayerNorm>()->epsilon});
    return std::vector{step};
  });
}

}  // namespace inferry
