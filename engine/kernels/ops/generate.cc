#include "engine/ops/generate.h"

#include <cstdint>
#include <vector>

#include "engine/base/status_macros.h"
#include "engine/kernels/gpu/support.h"
#include "engine/kernels/registry.h"

namespace inferry {
namespace {

void AppendNumber(double number, bool is_integer, Step& step) {
  const int64_t whole = FromDoubles(DType::kInt64, {}, {number}).values<int64_t>()[0];
  step.arguments.push_back(is_integer ? Argument(whole) : Argument(static_cast<float>(number)));
  step.arguments.emplace_back(whole >> 32);
}

}  // namespace

KernelOr CreateGenerateKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  if (node.As<Generate>() == nullptr) return nullptr;
  const bool is_integer = graph.values[node.outputs[0]].type().is_integer();
  Macros macros = TypeMacros(graph, node);
  macros["NUMBERS"] = is_integer ? "Integers" : "Floats";
  macros["IS_INTEGER"] = is_integer ? "1" : "0";
  RETURN_IF_ERROR(AddIntegerMacros(program, graph, {}, node.outputs, macros));
  return MakeKernel([variant = program.AddVariant("generate", macros), is_integer,
                     lanes = program.lanes()](const Node& node, const MemoryPlan& plan) {
    std::vector<Step> steps;
    int64_t offset = 0;
    for (const Generate::Run& run : node.As<Generate>()->runs) {
      Step& step = steps.emplace_back(
          Step{variant, plan.items * CeilDiv(run.count, lanes), 8, Tensors(node)});
      step.arguments.insert(step.arguments.end(),
                            {ItemStride(plan, node.outputs[0]), offset, run.count});
      AppendNumber(run.start, is_integer, step);
      AppendNumber(run.step, is_integer, step);
      offset += run.count;
    }
    return steps;
  });
}

}  // namespace inferry
