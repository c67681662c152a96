#include "engine/ops/recurrent.h"

#include <cstdint>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "engine/kernels/registry.h"

namespace inferry {

KernelOr CreateRecurrentKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  const auto* op = node.As<Recurrent>();
  if (op == nullptr) return nullptr;
  Macros macros = TypeMacros(graph, node);
  macros["CELL"] = absl::StrCat(static_cast<int>(op->cell));
  macros["GATES"] = absl::StrCat(op->gates());
  macros["FUNCTION"] = op->squash->float_opencl;
  if (op->cell_limit) macros["CELL_LIMIT"] = absl::StrFormat("%af", *op->cell_limit);
  macros["HAS_LENGTHS"] = node.inputs.size() > Recurrent::kLengths ? "1" : "0";
  return MakeKernel(
      [variant = program.AddVariant("recurrent", macros), lanes = program.lanes(),
       for_gpu = program.gpu().has_value()](const Node& node, const MemoryPlan& plan) {
        const Recurrent& op = *node.As<Recurrent>();
        const Shape& out = plan.shapes[node.outputs[0]];
        Step step{variant, plan.items * out[1] * out[2],
                  out[0] * op.gates() * out[3] * CeilDiv(out[3], lanes)};
        std::vector<ValueId> operands = node.inputs;
        operands.resize(Recurrent::kLengths + 1, node.inputs[0]);
        operands.insert(operands.end(), node.outputs.begin(), node.outputs.end());
        for (const ValueId id : operands)
          step.arguments.insert(step.arguments.end(), {TensorArgument{id}, ItemStride(plan, id)});
        step.arguments.insert(
            step.arguments.end(),
            {out[0], out[2], out[3], out[1],
             int64_t{op.direction == Recurrent::Direction::kBackward ? 1 : 0},
             plan.shapes[node.inputs[Recurrent::kFirstState]][1],
             plan.shapes[node.inputs[Recurrent::kFirstCell]][1], op.limit.low, op.limit.high});
        if (for_gpu) {
          step.units *= Slices(out[3]);
          step.unit_cost = 2 * op.gates() * out[3];
          step.rounds = out[0] * (op.cell == Recurrent::Cell::kGru ? 2 : 1) + 1;
        }
        return std::vector{step};
      });
}

}  // namespace inferry
