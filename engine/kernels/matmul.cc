#include "engine/ops/matmul.h"

#include <cstdint>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/kernels/registry.h"

namespace inferry {

KernelOr CreateMatMulKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  if (node.As<MatMul>() == nullptr) return nullptr;
  static constexpr int64_t kRows = 8;
  Macros macros = TypeMacros(graph, node);
  macros["ROWS"] = absl::StrCat(kRows);
  return MakeKernel([variant = program.AddVariant("matmul", macros),
                     lanes = program.target().lanes](const Node& node, const MemoryPlan& plan) {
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
    Step step{variant, matrices.count() * CeilDiv(rows, kRows),
              kRows * depth * CeilDiv(out.back(), lanes), Tensors(node)};
    matrices.AppendTo(step);
    step.arguments.insert(step.arguments.end(), {rows, out.back(), depth});
    return std::vector{step};
  });
}

}  // namespace inferry
