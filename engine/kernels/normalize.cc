#include "engine/ops/normalize.h"

#include <cstdint>
#include <vector>

#include "engine/kernels/registry.h"

namespace inferry {

KernelOr CreateNormalizeKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  const auto* op = node.As<Normalize>();
  if (op == nullptr) return nullptr;
  Macros macros = TypeMacros(graph, node);
  macros["IS_LOG"] = op->kind == Normalize::Kind::kLogSoftmax ? "1" : "0";
  macros["IS_L2"] = op->kind == Normalize::Kind::kL2 ? "1" : "0";
  return MakeKernel([variant = program.AddVariant("normalize", macros),
                     lanes = program.target().lanes](const Node& node, const MemoryPlan& plan) {
    const Shape& shape = plan.shapes[node.inputs[0]];
    Step step{variant, plan.items * ElementCount(shape) / shape.back(),
              40 * CeilDiv(shape.back(), lanes), Tensors(node)};
    step.arguments.insert(step.arguments.end(),
                          {shape.back(), node.As<Normalize>()->beta, Normalize::kSmallestLength});
    return std::vector{step};
  });
}

}  // namespace inferry
