#include "engine/ops/pool.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/kernels/gpu/support.h"
#include "engine/kernels/registry.h"

namespace inferry {

KernelOr CreatePoolKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  const auto* op = node.As<Pool>();
  if (op == nullptr) return nullptr;
  constexpr int64_t kLargestIntegerWindow = 1 << 22;  // Its sum fits 32 bits.
  const int64_t area = op->window.y.size * op->window.x.size;
  const ElementType type = graph.values[node.outputs[0]].type();
  const bool in_integers = type.is_8_bit() && type == graph.values[node.inputs[0]].type() &&
                           area <= kLargestIntegerWindow;
  const Clamp clamp = in_integers ? LevelsFromZero(op->clamp, type) : op->clamp;
  Macros macros = TypeMacros(graph, node);
  macros["IS_MAX"] = op->kind == Pool::Kind::kMax ? "1" : "0";
  macros["IS_POSITION"] = op->kind == Pool::Kind::kMaxPosition ? "1" : "0";
  macros["COUNTS_MARGINS"] = op->kind == Pool::Kind::kAverageWithMargins ? "1" : "0";
  macros["IN_INTEGERS"] = in_integers ? "1" : "0";
  if (in_integers) macros["NUMBERS"] = "Ints";
  constexpr int64_t kLargestUnrolled = 25;
  AddSliceMacros(program, graph, node, {graph.values[node.outputs[0]].shape.back()}, macros);
  const bool unrolls = !program.gpu() && !node.bind && area <= kLargestUnrolled &&
                       type.dtype == DType::kFloat32 &&
                       graph.values[node.inputs[0]].dtype == DType::kFloat32;
  macros["WHOLE_WINDOWS"] = unrolls ? "1" : "0";
  if (unrolls)
    macros.insert(
        {{"SIZE_Y", absl::StrCat(op->window.y.size)}, {"SIZE_X", absl::StrCat(op->window.x.size)}});
  return MakeKernel([variant = program.AddVariant("pool", macros), lanes = program.lanes(),
                     for_gpu = program.gpu().has_value(), area,
                     clamp](const Node& node, const MemoryPlan& plan) {
    const Pool& pool = *node.As<Pool>();
    const Shape in = AsImage(plan.shapes[node.inputs[0]]);
    const Shape out = AsImage(plan.shapes[node.outputs[0]]);
    Step step{variant, plan.items * out[0] * out[1] * out[2], CeilDiv(out[3], lanes) * area,
              Tensors(node)};
    const Window& window = pool.window;
    step.goes_by_rows = true;
    step.reach = ReachOf(window, in);
    AppendGeometry(window, in, out, step);
    step.arguments.insert(step.arguments.end(), {window.Fitted(window.y, in[1]).margin_after,
                                                 window.Fitted(window.x, in[2]).margin_after,
                                                 out[3], clamp.low, clamp.high});
    if (!for_gpu) return std::vector{step};
    const int64_t taps = std::min(window.y.size, in[1]) * std::min(window.x.size, in[2]);
    return FoldInStages(step, {step.units * Slices(out[3]), taps, 6, /*partial_bytes=*/32});
  });
}

}  // namespace inferry
