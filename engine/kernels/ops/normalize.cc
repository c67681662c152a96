#include "engine/ops/normalize.h"

#include <cstdint>
#include <vector>

#include "engine/kernels/gpu/support.h"
#include "engine/kernels/registry.h"

namespace inferry {
namespace {

constexpr int64_t kLongestLineForTeam = 4096;

KernelOr CreateTeamSoftmax(ProgramBuilder& program, const Graph& graph, const Node& node) {
  const int64_t length = graph.values[node.inputs[0]].shape.back();
  Macros macros = TypeMacros(graph, node);
  AddSliceMacros(program, graph, node, {length}, macros);
  AddTeamMacros(program, kTeam, macros);
  return MakeKernel([variant = program.AddVariant("softmax", macros), length](
                        const Node& node, const MemoryPlan& plan) {
    Step step{variant, plan.items * PixelsOf(plan.shapes[node.inputs[0]]) * kTeam,
              40 * CeilDiv(Slices(length), kTeam), Tensors(node)};
    step.arguments.insert(step.arguments.end(), {length, node.As<Normalize>()->beta});
    return std::vector{step};
  });
}

}  // namespace

KernelOr CreateNormalizeKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  const auto* op = node.As<Normalize>();
  if (op == nullptr) return nullptr;
  if (const int64_t length = graph.values[node.inputs[0]].shape.back();
      op->kind == Normalize::Kind::kSoftmax && length <= kLongestLineForTeam &&
      HasTeamsFor(program, length) && program.Choose<int64_t>({kTeam, 1}) == kTeam)
    return CreateTeamSoftmax(program, graph, node);
  Macros macros = TypeMacros(graph, node);
  macros["IS_LOG"] = op->kind == Normalize::Kind::kLogSoftmax ? "1" : "0";
  macros["IS_L2"] = op->kind == Normalize::Kind::kL2 ? "1" : "0";
  return MakeKernel([variant = program.AddVariant("normalize", macros), lanes = program.lanes(),
                     for_gpu = program.gpu().has_value()](const Node& node,
                                                          const MemoryPlan& plan) {
    const Shape& shape = plan.shapes[node.inputs[0]];
    Step step{variant, plan.items * ElementCount(shape) / shape.back(),
              40 * CeilDiv(shape.back(), lanes), Tensors(node)};
    step.arguments.insert(step.arguments.end(),
                          {shape.back(), node.As<Normalize>()->beta, Normalize::kSmallestLength});
    if (!for_gpu) return std::vector{step};
    return FoldAndApply(
        step, {.results = step.units, .members = shape.back(), .member_cost = 8, .by_part = true},
        step.units * Slices(shape.back()));
  });
}

}  // namespace inferry
