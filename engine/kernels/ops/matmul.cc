#include "engine/ops/matmul.h"

#include <cstdint>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/kernels/gpu/support.h"
#include "engine/kernels/registry.h"

namespace inferry {

KernelOr CreateMatMulKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  if (node.As<MatMul>() == nullptr) return nullptr;
  const int64_t tile_rows = program.gpu() ? 4 : 8;
  Macros macros = TypeMacros(graph, node);
  macros["ROWS"] = absl::StrCat(tile_rows);
  AddSliceMacros(
      program, graph, node,
      {graph.values[node.inputs[0]].shape.back(), graph.values[node.inputs[1]].shape.back()},
      macros);
  RETURN_IF_ERROR(AddIntegerMacros(program, graph, node.inputs, node.outputs, macros));
  return MakeKernel(
      [variant = program.AddVariant("matmul", macros), tile_rows, lanes = program.lanes(),
       for_gpu = program.gpu().has_value()](const Node& node, const MemoryPlan& plan) {
        const Shape& out = plan.shapes[node.outputs[0]];
        const Shape a_strides = MatMul::MatrixStrides(plan.shapes[node.inputs[0]], out);
        const Shape b_strides = MatMul::MatrixStrides(plan.shapes[node.inputs[1]], out);
        StridedAxes matrices(2);
        matrices.Append(plan.items,
                        {ItemStride(plan, node.inputs[0]), ItemStride(plan, node.inputs[1])});
        for (size_t axis = 0; axis < a_strides.size(); ++axis)
          matrices.Append(out[axis], {a_strides[axis], b_strides[axis]});
        const int64_t rows = out[out.size() - 2];
        const int64_t depth = plan.shapes[node.inputs[0]].back();
        Step step{variant, matrices.count() * CeilDiv(rows, tile_rows),
                  tile_rows * depth * CeilDiv(out.back(), lanes), Tensors(node)};
        matrices.AppendTo(step);
        step.arguments.insert(step.arguments.end(), {rows, out.back(), depth});
        if (!for_gpu) return std::vector{step};
        return FoldInStages(step, {.results = step.units * Slices(out.back()),
                                   .members = Slices(depth),
                                   .member_cost = 6 * tile_rows,
                                   .partial_bytes = static_cast<size_t>(16 * tile_rows),
                                   .first_share = 256});
      });
}

}  // namespace inferry
