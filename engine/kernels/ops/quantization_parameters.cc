#include <cstdint>
#include <vector>

#include "engine/kernels/gpu/support.h"
#include "engine/kernels/registry.h"
#include "engine/ops/dynamic_quantization.h"

namespace inferry {

// The first step finds each line's range. For a whole item, that range waits in the two outputs,
// and later steps merge the ranges in groups, and then hand the result back to each line.
KernelOr CreateQuantizationParametersKernel(ProgramBuilder& program, const Graph& graph,
                                            const Node& node) {
  const auto* op = node.As<QuantizationParameters>();
  if (op == nullptr) return nullptr;
  Macros macros = {{"PER_ROW", op->per_row ? "1" : "0"}};
  AddSliceMacros(program, graph, node, {graph.values[node.inputs[0]].shape.back()}, macros);
  // A GPU's work-item must have short loops.
  const int64_t group = program.gpu() ? 256 : kMaxElements;
  return MakeKernel([variant = program.AddVariant("quantization_parameters", macros), group,
                     lanes = program.lanes()](const Node& node, const MemoryPlan& plan) {
    const int64_t length = plan.shapes[node.inputs[0]].back();
    const int64_t lines = PixelsOf(plan.shapes[node.inputs[0]]);
    std::vector<Step> steps;
    // As in ops/quantization_parameters.cl.
    enum Stage : int64_t { kScan, kMerge, kFinish, kSpread };
    const auto add = [&](Stage stage, int64_t units, int64_t cost, int64_t spacing) {
      Step& step = steps.emplace_back(Step{variant, plan.items * units, cost, Tensors(node)});
      step.arguments.insert(step.arguments.end(), {int64_t{stage}, length, lines, spacing, group});
    };
    add(kScan, lines, 4 * CeilDiv(length, lanes) + 16, 1);
    if (node.As<QuantizationParameters>()->per_row) return steps;
    int64_t spacing = 1;
    for (; CeilDiv(lines, spacing) > group; spacing *= group)
      add(kMerge, CeilDiv(lines, spacing * group), 2 * group, spacing);
    add(kFinish, 1, 4 * CeilDiv(lines, spacing), spacing);
    if (spacing > 1) add(kSpread, lines, 4, spacing);
    return steps;
  });
}

}  // namespace inferry
