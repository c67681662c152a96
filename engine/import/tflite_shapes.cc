// Operators that change, read or fill shapes.

#include <cmath>
#include <vector>

#include "engine/import/tflite_rules.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reshape.h"

namespace inferry {
namespace {

absl::Status ImportReshape(TfliteNode& node) {
  if (node.HasInput(1)) {
    ASSIGN_OR_RETURN(const ValueId target, node.Input(1));
    if (node.type(target).dtype == DType::kInt32 && node.shape(target).size() == 1) {
      ASSIGN_OR_RETURN(const Shape sizes, node.IntegerInput(1));
      return node.EmitOnInputs(Reshape(sizes), 1);
    }
  }
  const tflite::ReshapeOptions* options = node.op().options_as_ReshapeOptions();
  Shape sizes = ToShape(options == nullptr ? nullptr : options->target());
  if (sizes == Shape{0}) sizes.clear();  // How old files write a scalar.
  return node.EmitOnInputs(Reshape(sizes), 1);
}

absl::Status ImportSqueeze(TfliteNode& node) {
  const tflite::SqueezeOptions* options = node.op().options_as_SqueezeOptions();
  ASSIGN_OR_RETURN(const ValueId input, node.Input(0));
  const Shape shape = node.shape(input);
  ASSIGN_OR_RETURN(AxisSet axes,
                   ResolveAxes(ToShape(options == nullptr ? nullptr : options->axes()), shape));
  if (axes.none()) {
    // The rank may not depend on the request, so open axes stay.
    for (size_t axis = 0; axis < shape.size(); ++axis) axes[axis] = shape[axis] == 1;
  }
  return node.Emit(Squeeze(axes), {input});
}

absl::Status ImportExpandDims(TfliteNode& node) {
  ASSIGN_OR_RETURN(const ValueId input, node.Input(0));
  Shape expanded = node.shape(input);
  expanded.push_back(1);
  RETURN_IF_ERROR(CheckShape(expanded));
  ASSIGN_OR_RETURN(const int axis, node.AxisInput(1, expanded));
  return node.Emit(Unsqueeze(1U << axis), {input});
}

absl::Status ImportShape(TfliteNode& node) {
  ASSIGN_OR_RETURN(const ValueId input, node.Input(0));
  ASSIGN_OR_RETURN(const ElementType type, node.OutputType());
  const Shape shape = node.shape(input);
  if (!IsKnown(shape)) {
    return absl::FailedPreconditionError(
        absl::StrCat("it reads the open shape ", ToString(shape),
                     "; convert the model with a fixed height and width"));
  }
  return node.Define(0,
                     node.graph().AddConstant("", WholeTensor(type.dtype, {Rank(shape)}, shape)));
}

absl::Status ImportFill(TfliteNode& node) {
  ASSIGN_OR_RETURN(const Shape shape, node.IntegerInput(0));
  ASSIGN_OR_RETURN(const ValueId value, node.Input(1));
  return node.Emit(Broadcast(shape), {value});
}

absl::Status ImportRange(TfliteNode& node) {
  std::vector<double> bounds;
  for (size_t i = 0; i < 3; ++i) {
    ASSIGN_OR_RETURN(const Tensor bound, node.ConstantInput(i));
    if (ElementCount(bound.shape()) != 1)
      return InvalidArgument("input ", i, " must be one number");
    VisitNumberType(bound.dtype(), [&]<typename T>(T) {
      bounds.push_back(static_cast<double>(bound.values<T>()[0]));
    });
  }
  ASSIGN_OR_RETURN(const ElementType type, node.OutputType());
  if (bounds.size() != 3 || (type.dtype != DType::kFloat32 && !type.is_whole()))
    return absl::UnimplementedError("a range must be FP32 or plain integers");
  const double start = bounds[0];
  const double step = bounds[2];
  const bool is_real = type.dtype == DType::kFloat32;
  // A real range is counted and stepped through in float, as its rounding decides where it ends.
  const double count =
      std::ceil(is_real ? static_cast<float>(bounds[1] - start) / static_cast<float>(step)
                        : (bounds[1] - start) / step);
  constexpr double kLargestExact = 0x1p53;
  if (!(count >= 1 && count <= kMaxElements) ||
      (!is_real && !(std::abs(start) + count * std::abs(step) < kLargestExact))) {
    return InvalidArgument("the range from ", start, " to ", bounds[1], " by ", step,
                           " is empty or too large");
  }
  Tensor values(type.dtype, {static_cast<int64_t>(count)});
  VisitNumberType(type.dtype, [&]<typename T>(T) {
    double next = start;
    for (T& value : values.mutable_values<T>()) {
      value = is_real ? static_cast<T>(next) : static_cast<T>(static_cast<int64_t>(next));
      next = is_real ? static_cast<float>(next + step) : next + step;
    }
  });
  return node.Define(0, node.graph().AddConstant("", values));
}

constexpr TfliteRule kRules[] = {
    {"EXPAND_DIMS", ImportExpandDims}, {"FILL", ImportFill},   {"RANGE", ImportRange},
    {"RESHAPE", ImportReshape},        {"SHAPE", ImportShape}, {"SQUEEZE", ImportSqueeze},
};

}  // namespace

absl::Span<const TfliteRule> TfliteShapeRules() { return kRules; }

}  // namespace inferry
