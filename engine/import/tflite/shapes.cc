// Operators that change, read or fill shapes.

#include "engine/import/tflite/rules.h"
#include "engine/ops/reshape.h"

namespace inferry {
namespace {

absl::Status ImportReshape(TfliteNode& node) {
  if (node.HasInput(1)) {
    ASSIGN_OR_RETURN(const ValueId target, node.Input(1));
    if (node.type(target).dtype == DType::kInt32 && node.shape(target).size() == 1) {
      return node.EmitSame(node.ReshapeTo(node.Input(0), target));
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
  ASSIGN_OR_RETURN(const AxisSet axes,
                   ResolveAxes(ToShape(options == nullptr ? nullptr : options->axes()), shape));
  return node.Emit(axes.any() ? Squeeze(axes) : Squeeze::AllOnes(shape), {input});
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
  ASSIGN_OR_RETURN(const ElementType type, node.OutputType());
  return node.EmitSame(node.ShapeOf(node.Input(0), type.dtype));
}

absl::Status ImportFill(TfliteNode& node) {
  return node.EmitSame(node.BroadcastTo(node.Input(1), node.Input(0)));
}

absl::Status ImportRange(TfliteNode& node) {
  ASSIGN_OR_RETURN(const ElementType type, node.OutputType());
  if (type.dtype != DType::kFloat32 && !type.is_integer())
    return absl::UnimplementedError("a range must be FP32 or plain integers");
  return node.EmitSame(node.Range(node.Input(0), node.Input(1), node.Input(2), type.dtype));
}

constexpr TfliteRule kRules[] = {
    {"EXPAND_DIMS", ImportExpandDims}, {"FILL", ImportFill},   {"RANGE", ImportRange},
    {"RESHAPE", ImportReshape},        {"SHAPE", ImportShape}, {"SQUEEZE", ImportSqueeze},
};

}  // namespace

absl::Span<const TfliteRule> TfliteShapeRules() { return kRules; }

}  // namespace inferry
