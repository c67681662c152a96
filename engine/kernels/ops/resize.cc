#include "engine/ops/resize.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "engine/base/status_macros.h"
#include "engine/kernels/gpu/support.h"
#include "engine/kernels/registry.h"

namespace inferry {
namespace {

// The reach is monotonic, even if the filter is not.
Reach ReachOf(const Resize::Filter& filter, int64_t input_rows) {
  const int64_t rows = std::ssize(filter.taps) / filter.taps_per_pixel;
  std::vector<int64_t> firsts(rows + 1, input_rows);
  std::vector<int64_t> ends(rows + 1);
  for (int64_t i = 0; i < std::ssize(filter.taps); ++i) {
    const int64_t row = i / filter.taps_per_pixel;
    const int64_t index = filter.taps[i].index;
    if (index >= 0) firsts[row] = std::min(firsts[row], index);
    ends[row + 1] = std::max({ends[row + 1], ends[row], index + 1});
  }
  for (int64_t row = rows; row-- > 0;) firsts[row] = std::min(firsts[row], firsts[row + 1]);
  return [rows, firsts = std::move(firsts), ends = std::move(ends)](RowRange range) {
    return RowRange{firsts[std::min(range.first, rows)], ends[std::min(range.end, rows)]};
  };
}

}  // namespace

KernelOr CreateResizeKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  if (node.As<Resize>() == nullptr) return nullptr;
  Macros macros = TypeMacros(graph, node);
  macros["NEAREST"] = node.As<Resize>()->options.method == Resize::Method::kNearest ? "1" : "0";
  const Shape& shape = graph.values[node.inputs[0]].shape;
  const bool has_channels = Rank(shape) == node.As<Resize>()->first_axis + 3;
  AddSliceMacros(program, graph, node, {has_channels ? shape.back() : 1}, macros);
  RETURN_IF_ERROR(AddIntegerMacros(program, graph, node.inputs, node.outputs, macros));
  return MakeKernel([variant = program.AddVariant("resize", macros), lanes = program.lanes(),
                     for_gpu = program.gpu().has_value()](const Node& node,
                                                          const MemoryPlan& plan) {
    const Resize& op = *node.As<Resize>();
    const Shape in = op.AsImages(plan.shapes[node.inputs[0]]);
    const Shape out = op.AsImages(plan.shapes[node.outputs[0]]);
    Step step{variant, plan.items * out[0] * out[1], 10 * out[2] * CeilDiv(out[3], lanes),
              Tensors(node)};
    step.arguments.insert(step.arguments.end(),
                          {in[1], in[2], out[1], out[2], out[3], op.options.outside_value});
    Words taps;
    int64_t pairs_of_taps = 1;
    for (const int which : {0, 1}) {
      const Resize::Filter filter = op.FilterFor(which, in[1 + which], out[1 + which]);
      step.arguments.emplace_back(filter.taps_per_pixel);
      pairs_of_taps *= filter.taps_per_pixel;
      if (which == 0 && out == plan.shapes[node.outputs[0]] && in == plan.shapes[node.inputs[0]]) {
        step.goes_by_rows = true;
        step.reach = ReachOf(filter, in[1]);
      }
      for (const auto& [index, weight] : filter.taps)
        taps.insert(taps.end(), {index, std::bit_cast<int32_t>(weight)});
    }
    step.arguments.emplace_back(std::move(taps));
    if (!for_gpu) return std::vector{step};
    return FoldInStages(step, {step.units * out[2] * Slices(out[3]), pairs_of_taps, 6});
  });
}

}  // namespace inferry
