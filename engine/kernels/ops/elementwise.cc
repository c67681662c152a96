#include "engine/ops/elementwise.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/kernels/gpu/support.h"
#include "engine/kernels/registry.h"

namespace inferry {
namespace {

// The trailing arguments of an addition in integers, if the node is one and its scales allow it.
std::optional<std::vector<Argument>> FixedPointArguments(const Graph& graph, const Node& node) {
  const Elementwise& op = *node.As<Elementwise>();
  if (op.function != &kAdd && op.function != &kSubtract) return std::nullopt;
  const ElementType a = graph.values[node.inputs[0]].type();
  const ElementType b = graph.values[node.inputs[1]].type();
  const ElementType output = graph.values[node.outputs[0]].type();
  if (!a.is_8_bit() || !b.is_8_bit() || !output.is_8_bit()) return std::nullopt;
  const double common_step = 2.0 * std::max(a.scale(), b.scale());
  const double to_output = std::ldexp(common_step, -20) / output.scale();
  if (to_output >= 1) return std::nullopt;
  const Clamp steps = LevelsFromZero(op.clamp, output);
  std::vector<Argument> arguments = {steps.low, steps.high};
  for (const double factor : {a.scale() / common_step, b.scale() / common_step, to_output}) {
    const FixedPoint fixed_point(factor);
    arguments.insert(arguments.end(),
                     {int64_t{fixed_point.multiplier}, int64_t{fixed_point.shifts}});
  }
  return arguments;
}

// A GPU unit is a slice of a line. With images, the line must be a pixel's channels.
enum class Unit { kElement, kSliceOfRun, kSliceOfPixel };

Step PlanStep(int variant, Unit unit, const Node& node, const MemoryPlan& plan) {
  const Shape& shape = plan.shapes[node.outputs[0]];
  StridedAxes axes(node.inputs.size());
  std::vector<Shape> broadcast;
  Shape strides;
  for (const ValueId id : node.inputs) {
    broadcast.push_back(BroadcastStrides(plan.shapes[id], shape));
    strides.push_back(ItemStride(plan, id));
  }
  axes.Append(plan.items, strides);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (size_t i = 0; i < strides.size(); ++i) strides[i] = broadcast[i][axis];
    axes.Append(shape[axis], strides);
  }
  Step step{variant, axes.count(), 1, Tensors(node), /*grain=*/64};
  step.goes_by_rows = true;
  axes.AppendTo(step);
  if (unit == Unit::kElement) return step;
  const int64_t width =
      unit == Unit::kSliceOfRun || shape.empty() ? axes.last_size() : shape.back();
  step.units = axes.count() / width * Slices(width);
  step.arguments.emplace(step.arguments.begin(), width);
  return step;
}

}  // namespace

KernelOr CreateElementwiseKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  const auto* op = node.As<Elementwise>();
  if (op == nullptr) return nullptr;
  const std::optional<std::vector<Argument>> fixed_point = FixedPointArguments(graph, node);
  Macros macros = TypeMacros(graph, node);
  macros["ARITY"] = absl::StrCat(op->function->arity);
  macros["FIXED_POINT"] = fixed_point ? "1" : "0";
  macros["FUNCTION"] = graph.DomainOf(node) == Domain::kInteger ? op->function->integer_opencl
                                                                : op->function->float_opencl;
  if (fixed_point) macros["NUMBERS"] = "Ints";
  const Shape& shape = graph.values[node.outputs[0]].shape;
  AddSliceMacros(program, graph, node, {shape.empty() ? 1 : shape.back()}, macros);
  RETURN_IF_ERROR(AddIntegerMacros(program, graph, node.inputs, node.outputs, macros));
  const Unit unit = !program.gpu()                  ? Unit::kElement
                    : macros.contains("HAS_IMAGES") ? Unit::kSliceOfPixel
                                                    : Unit::kSliceOfRun;
  return MakeKernel(
      [variant = program.AddVariant("elementwise", macros), unit,
       trailing = fixed_point.value_or(std::vector<Argument>{op->clamp.low, op->clamp.high})](
          const Node& node, const MemoryPlan& plan) {
        Step step = PlanStep(variant, unit, node, plan);
        step.arguments.insert(step.arguments.end(), trailing.begin(), trailing.end());
        return std::vector{step};
      });
}

}  // namespace inferry
