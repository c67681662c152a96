// Operators that write at indices, or that compare positions.

#include <optional>

#include "engine/import/onnx/rules.h"
#include "engine/ops/cumulative_sum.h"
#include "engine/ops/gather.h"
#include "engine/ops/ranking.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reshape.h"
#include "engine/ops/scatter.h"

namespace inferry {
namespace {

// 0, 1, 2 and so on up to `count`, followed by so many axes of size 1.
Operand Positions(OnnxNode& node, const Operand& count, int later_axes) {
  const Operand list = node.Range(node.Integer(0), count, node.Integer(1), DType::kInt64);
  return node.Add(Unsqueeze(((1U << later_axes) - 1) << 1), {list});
}

// How far each element of a tensor's matrices lies to the right of the diagonal.
Operand Offsets(OnnxNode& node, ValueId matrices) {
  if (node.rank(matrices) < 2)
    return InvalidArgument("the input has shape ", ToString(node.shape(matrices)),
                           "; it needs 2 axes or more");
  return node.Apply(kSubtract, {Positions(node, node.SizeOf(matrices, -1), 0),
                                Positions(node, node.SizeOf(matrices, -2), 1)});
}

template <bool kAlongAxis>
absl::Status ImportScatter(OnnxNode& node) {
  ASSIGN_OR_RETURN(const ValueId data, node.Input(0));
  std::optional<int> axis;
  if (kAlongAxis) {
    ASSIGN_OR_RETURN(axis, node.Axis(0, data));
  }
  const auto* reduction = node.Choice<const ScalarFunction*>("reduction", {{"none", nullptr},
                                                                           {"add", &kAdd},
                                                                           {"mul", &kMultiply},
                                                                           {"max", &kMaximum},
                                                                           {"min", &kMinimum}});
  const ElementType type = node.type(data);
  const bool is_ranked = reduction == &kMaximum || reduction == &kMinimum;
  const auto widened = [&](const Operand& value) {
    if (reduction == nullptr || !type.is_integer()) return value;
    return node.Convert(is_ranked ? node.Ordered(value) : value, {DType::kInt64});
  };
  const Operand result =
      node.Add(Scatter(axis, reduction), {widened(data), node.Input(1), widened(node.Input(2))});
  return node.Emit(node.Convert(is_ranked ? node.Unordered(result, type) : result, type));
}

absl::Status ImportTrilu(OnnxNode& node) {
  ASSIGN_OR_RETURN(const ValueId input, node.Input(0));
  const Operand k = node.HasInput(1) ? node.Add(Reshape({}), {node.Input(1)}) : node.Integer(0);
  const Operand is_kept =
      node.Compare(node.Int("upper", 1) != 0 ? kGreaterEqual : kLessEqual, Offsets(node, input), k);
  return node.Emit(node.Choose(is_kept, input, node.Scalar(0, node.type(input).dtype)));
}

absl::Status ImportEyeLike(OnnxNode& node) {
  ASSIGN_OR_RETURN(const ValueId input, node.InputOfRank(0, 2));
  ASSIGN_OR_RETURN(const OnnxType type, node.Has("dtype") ? OnnxTypeOf(node.Int("dtype", 0))
                                                          : OnnxType{node.type(input).dtype});
  const Operand is_one = node.Compare(kEqual, Offsets(node, input), node.Integer(node.Int("k", 0)));
  return node.Emit(node.Convert(is_one, {IsIntegral(type.dtype) ? type.dtype : DType::kFloat32}));
}

// Whether each position along a new axis is the one that `indices` has.
Operand IsIndexed(OnnxNode& node, ValueId indices, const Operand& depth, int axis) {
  return node.Compare(kEqual, node.Add(Unsqueeze(1U << axis), {indices}),
                      Positions(node, depth, node.rank(indices) - axis));
}

absl::Status ImportOneHot(OnnxNode& node) {
  const ElementType whole = {DType::kInt64};
  const Operand given = node.Convert(node.Input(0), whole);
  const Operand depth = node.Convert(node.Add(Reshape({}), {node.Input(1)}), whole);
  ASSIGN_OR_RETURN(const ValueId indices, node.Choose(node.Compare(kLess, given, node.Integer(0)),
                                                      node.Apply(kAdd, {given, depth}), given));
  ASSIGN_OR_RETURN(const int axis,
                   ResolveAxis(node.Int("axis", -1), Shape(node.rank(indices) + 1, 1)));
  const auto value = [&](int64_t index) {
    return node.Add(Gather::AlongAxis(0, 0).Checked(),
                    {node.InputOfRank(2, 1), node.Integer(index)});
  };
  return node.Emit(node.Choose(IsIndexed(node, indices, depth, axis), value(1), value(0)));
}

// Before opset 13, a line spans all axes from `axis` on.
absl::Status ImportHardmax(OnnxNode& node) {
  ASSIGN_OR_RETURN(const ValueId input, node.FloatInput(0));
  const bool flattens = node.opset() < 13;
  ASSIGN_OR_RETURN(const int axis, node.Axis(flattens ? 1 : -1, input));
  const Operand lines = flattens ? node.Add(Reshape({kDynamic}, axis), {input}) : input;
  ASSIGN_OR_RETURN(const ValueId best,
                   node.Add(ArgExtreme(axis, true), {lines}, ElementType{DType::kInt64}));
  const Operand ones = node.Convert(IsIndexed(node, best, node.SizeOf(lines, axis), axis), {});
  return node.Emit(flattens ? node.ReshapeTo(ones, node.ShapeOf(input)) : ones);
}

absl::Status ImportReverseSequence(OnnxNode& node) {
  const int64_t batch = node.Int("batch_axis", 1);
  if ((batch != 0 && batch != 1) || node.Int("time_axis", 0) != 1 - batch)
    return InvalidArgument("batch_axis and time_axis must be 0 and 1, in either order");
  ASSIGN_OR_RETURN(const ValueId rows,
                   node.MoveAxis(node.Input(0), static_cast<int>(1 - batch), 1));
  const Operand steps = Positions(node, node.SizeOf(rows, 1), 0);
  const Operand last =
      node.Apply(kSubtract, {node.Add(Unsqueeze(0b10), {node.InputOfRank(1, 1)}), node.Integer(1)});
  const Operand sources = node.Choose(node.Compare(kLessEqual, steps, last),
                                      node.Apply(kSubtract, {last, steps}), steps);
  return node.Emit(node.MoveAxis(node.Add(Gather::AlongAxis(1, 1).Checked(), {rows, sources}), 1,
                                 static_cast<int>(1 - batch)));
}

absl::Status ImportCumSum(OnnxNode& node) {
  ASSIGN_OR_RETURN(const ValueId input, node.Input(0));
  ASSIGN_OR_RETURN(const Shape listed, node.ConstantList(1, ""));
  if (listed.size() != 1) return InvalidArgument("it needs one axis, and has ", ToString(listed));
  ASSIGN_OR_RETURN(const int axis, ResolveAxis(listed[0], node.shape(input)));
  const bool reverses = node.Int("reverse", 0) != 0;
  const auto in_order = [&](const Operand& value) {
    return reverses ? node.Add(Slice(axis, {.step = -1}), {value}) : value;
  };
  Operand terms = in_order(input);
  if (node.Int("exclusive", 0) != 0) {
    Pad shift(Shape(node.rank(input), 0), Shape(node.rank(input), 0));
    shift.before[axis] = 1;
    terms = node.Add(Slice(axis, {0, -1}),
                     {node.Add(shift, {terms, node.Scalar(0, node.type(input).dtype)})});
  }
  return node.Emit(in_order(node.Add(CumulativeSum(axis), {terms})));
}

constexpr OnnxRule kRules[] = {
    {"CumSum", ImportCumSum},
    {"EyeLike", ImportEyeLike},
    {"Hardmax", ImportHardmax},
    {"OneHot", ImportOneHot},
    {"ReverseSequence", ImportReverseSequence},
    {"Scatter", ImportScatter<true>},
    {"ScatterElements", ImportScatter<true>},
    {"ScatterND", ImportScatter<false>},
    {"Trilu", ImportTrilu},
};

}  // namespace

absl::Span<const OnnxRule> OnnxIndexingRules() { return kRules; }

}  // namespace inferry
