#include "engine/import/tflite_operators.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "engine/import/tflite_node.h"
#include "engine/ops/concat.h"
#include "engine/ops/conv.h"
#include "engine/ops/detection.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/pool.h"
#include "engine/ops/reduce.h"
#include "engine/ops/reshape.h"
#include "engine/ops/softmax.h"
#include "flatbuffers/flexbuffers.h"

namespace inferry {
namespace {

using tflite::Activation;

template <typename Options>
absl::StatusOr<Window> ReadWindow(const Options& options, int64_t height, int64_t width) {
  if (options.padding() != tflite::PaddingRule::SAME &&
      options.padding() != tflite::PaddingRule::VALID) {
    return InvalidArgument("padding rule ", static_cast<int>(options.padding()), " is unknown");
  }
  Window window{
      .y = {height, options.stride_y()},
      .x = {width, options.stride_x()},
      .padding = options.padding() == tflite::PaddingRule::SAME ? Padding::kSame : Padding::kValid};
  if constexpr (requires { options.dilation_x(); }) {
    window.y.dilation = options.dilation_y();
    window.x.dilation = options.dilation_x();
  }
  return window;
}

absl::StatusOr<Clamp> ReadClamp(Activation activation) {
  switch (activation) {
    case Activation::NONE:
      return Clamp{};
    case Activation::RELU:
      return Clamp{.low = 0};
    case Activation::RELU_N1_TO_1:
      return Clamp{-1, 1};
    case Activation::RELU6:
      return Clamp{0, 6};
    default:
      // No converter fuses these, and LiteRT's kernels drop them without a word.
      return absl::UnimplementedError(absl::StrCat(
          "the fused activation ", tflite::EnumNameActivation(activation), " (",
          static_cast<int>(activation), ") is not supported; make it an operator of its own"));
  }
}

// The data, weights and bias of a weighted operator. A missing bias becomes zeros.
absl::StatusOr<std::vector<ValueId>> ReadWeightedInputs(TfliteNode& node, int weights_rank,
                                                        int channel_axis) {
  ASSIGN_OR_RETURN(const ValueId data, node.Input(kDataInput));
  ASSIGN_OR_RETURN(const ValueId weights, node.Input(kWeightsInput));
  const Shape shape = node.shape(weights);
  if (Rank(shape) != weights_rank || !IsKnown(shape)) {
    return InvalidArgument("the weights have shape ", ToString(shape), "; they need ", weights_rank,
                           " fixed axes");
  }
  if (!node.HasInput(kBiasInput)) {
    return std::vector{
        data, weights,
        node.graph().AddConstant("", Tensor(DType::kFloat32, {shape[channel_axis]}))};
  }
  ASSIGN_OR_RETURN(const ValueId bias, node.Input(kBiasInput));
  return std::vector{data, weights, bias};
}

template <typename Options>
absl::Status EmitConv(TfliteNode& node, const Options& options, std::vector<ValueId> inputs) {
  const Shape weights = node.shape(inputs[kWeightsInput]);
  ASSIGN_OR_RETURN(const Window window, ReadWindow(options, weights[1], weights[2]));
  ASSIGN_OR_RETURN(const Clamp clamp, ReadClamp(options.activation()));
  ASSIGN_OR_RETURN(const int64_t channels, node.InputChannels());
  return node.Emit(Conv(window, channels / weights[3], {clamp}), std::move(inputs));
}

absl::Status ImportConv(TfliteNode& node) {
  ASSIGN_OR_RETURN(const auto* options, Required(node.op().options_as_ConvOptions()));
  ASSIGN_OR_RETURN(std::vector<ValueId> inputs, ReadWeightedInputs(node, 4, 0));
  return EmitConv(node, *options, std::move(inputs));
}

absl::Status ImportDepthwise(TfliteNode& node) {
  ASSIGN_OR_RETURN(const auto* options, Required(node.op().options_as_DepthwiseOptions()));
  ASSIGN_OR_RETURN(std::vector<ValueId> inputs, ReadWeightedInputs(node, 4, 3));
  ASSIGN_OR_RETURN(const Tensor stored, node.ConstantInput(kWeightsInput));
  const Shape& shape = stored.shape();
  if (shape[0] != 1) {
    return InvalidArgument("the weights have shape ", ToString(shape), "; it must be [1,H,W,C]");
  }
  // From [1,KH,KW,O] to Conv's [O,KH,KW,1].
  Tensor weights(DType::kFloat32, {shape[3], shape[1], shape[2], 1});
  const absl::Span<float> values = weights.mutable_values<float>();
  const int64_t taps = shape[1] * shape[2];
  int64_t i = 0;
  for (const float value : stored.values<float>()) {
    values[i % shape[3] * taps + i / shape[3]] = value;
    ++i;
  }
  inputs[kWeightsInput] = node.graph().AddConstant("", std::move(weights));
  return EmitConv(node, *options, std::move(inputs));
}

absl::Status ImportDense(TfliteNode& node) {
  const tflite::DenseOptions* options = node.op().options_as_DenseOptions();
  if (options != nullptr && options->weights_format() != 0) {
    return absl::UnimplementedError("shuffled weights are not supported");
  }
  ASSIGN_OR_RETURN(const Clamp clamp,
                   ReadClamp(options == nullptr ? Activation::NONE : options->activation()));
  ASSIGN_OR_RETURN(std::vector<ValueId> inputs, ReadWeightedInputs(node, 2, 0));
  return node.Emit(Dense(options != nullptr && options->keep_axes(), {clamp}), std::move(inputs));
}

template <const ScalarFunction& kFunction>
absl::Status ImportArithmetic(TfliteNode& node) {
  Activation activation = Activation::NONE;
  for (const tflite::ArithmeticOptions* options :
       {node.op().options_as_AddOptions(), node.op().options_as_SubtractOptions(),
        node.op().options_as_MultiplyOptions()}) {
    if (options != nullptr) activation = options->activation();
  }
  ASSIGN_OR_RETURN(const Clamp clamp, ReadClamp(activation));
  return node.EmitOnInputs(Elementwise(kFunction, clamp), 2);
}

template <const ScalarFunction& kFunction, Activation kActivation = Activation::NONE>
absl::Status ImportUnary(TfliteNode& node) {
  ASSIGN_OR_RETURN(const Clamp clamp, ReadClamp(kActivation));
  return node.EmitOnInputs(Elementwise(kFunction, clamp), 1);
}

template <Pool::Kind kKind>
absl::Status ImportPool(TfliteNode& node) {
  ASSIGN_OR_RETURN(const auto* options, Required(node.op().options_as_PoolOptions()));
  ASSIGN_OR_RETURN(const Window window, ReadWindow(*options, options->height(), options->width()));
  ASSIGN_OR_RETURN(const Clamp clamp, ReadClamp(options->activation()));
  return node.EmitOnInputs(Pool(kKind, window, clamp), 1);
}

absl::StatusOr<AxisSet> ResolveAxes(const Shape& listed, const Shape& shape) {
  AxisSet axes;
  for (const int64_t axis : listed) {
    ASSIGN_OR_RETURN(const int resolved, ResolveAxis(axis, shape));
    axes.set(resolved);
  }
  return axes;
}

absl::Status ImportMean(TfliteNode& node) {
  const tflite::ReduceOptions* options = node.op().options_as_ReduceOptions();
  ASSIGN_OR_RETURN(const ValueId input, node.Input(0));
  ASSIGN_OR_RETURN(const Shape listed, node.IntegerInput(1));
  ASSIGN_OR_RETURN(const AxisSet axes, ResolveAxes(listed, node.shape(input)));
  return node.Emit(Reduce(axes, options != nullptr && options->keep_axes()), {input});
}

absl::Status ImportReshape(TfliteNode& node) {
  if (node.HasInput(1)) {
    ASSIGN_OR_RETURN(const ValueId target, node.Input(1));
    if (node.graph().values[target].dtype == DType::kInt32 && node.shape(target).size() == 1) {
      ASSIGN_OR_RETURN(Shape sizes, node.IntegerInput(1));
      return node.EmitOnInputs(Reshape(std::move(sizes)), 1);
    }
  }
  const tflite::ReshapeOptions* options = node.op().options_as_ReshapeOptions();
  Shape sizes = ToShape(options == nullptr ? nullptr : options->target());
  if (sizes == Shape{0}) sizes.clear();  // How old files write a scalar.
  return node.EmitOnInputs(Reshape(std::move(sizes)), 1);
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

absl::Status ImportConcat(TfliteNode& node) {
  const tflite::ConcatOptions* options = node.op().options_as_ConcatOptions();
  if (options != nullptr && options->activation() != Activation::NONE) {
    return absl::UnimplementedError("a fused activation is not supported here, nor by LiteRT");
  }
  ASSIGN_OR_RETURN(const ValueId first, node.Input(0));
  ASSIGN_OR_RETURN(const int axis,
                   ResolveAxis(options == nullptr ? 0 : options->axis(), node.shape(first)));
  return node.EmitOnInputs(Concat(axis), Length(node.op().inputs()));
}

absl::Status ImportSoftmax(TfliteNode& node) {
  ASSIGN_OR_RETURN(const auto* options, Required(node.op().options_as_SoftmaxOptions()));
  return node.EmitOnInputs(Softmax(options->beta()), 1);
}

absl::Status ImportDetection(TfliteNode& node) {
  ASSIGN_OR_RETURN(const std::vector<uint8_t> bytes, node.CustomOptions());
  if (!flexbuffers::VerifyBuffer(bytes.data(), bytes.size()) ||
      !flexbuffers::GetRoot(bytes).IsMap()) {
    return InvalidArgument("its options are not a FlexBuffer map");
  }
  const flexbuffers::Map map = flexbuffers::GetRoot(bytes).AsMap();
  for (const char* key : {"max_detections", "max_classes_per_detection", "num_classes",
                          "nms_iou_threshold", "y_scale", "x_scale", "h_scale", "w_scale"}) {
    if (map[key].IsNull()) return InvalidArgument("the option ", Quoted(key), " is missing");
  }
  DetectionOptions options{.max_detections = map["max_detections"].AsInt64(),
                           .max_classes_per_detection = map["max_classes_per_detection"].AsInt64(),
                           .classes = map["num_classes"].AsInt64(),
                           .suppress_per_class = map["use_regular_nms"].AsBool(),
                           .score_threshold = map["nms_score_threshold"].AsFloat(),
                           .iou_threshold = map["nms_iou_threshold"].AsFloat(),
                           .y_scale = map["y_scale"].AsFloat(),
                           .x_scale = map["x_scale"].AsFloat(),
                           .height_scale = map["h_scale"].AsFloat(),
                           .width_scale = map["w_scale"].AsFloat()};
  if (options.suppress_per_class && !map["detections_per_class"].IsNull()) {
    options.detections_per_class = map["detections_per_class"].AsInt64();
  }
  return node.EmitOnInputs(DetectBoxes(options), 3);
}

constexpr size_t kAllInputs = std::numeric_limits<size_t>::max();

constexpr TfliteOperatorRule kRules[] = {
    {"ADD", 2, ImportArithmetic<kAdd>},
    {"AVERAGE_POOL_2D", 1, ImportPool<Pool::Kind::kAverage>},
    {"CONCATENATION", kAllInputs, ImportConcat},
    {"CONV_2D", 3, ImportConv},
    {"DEPTHWISE_CONV_2D", 3, ImportDepthwise},
    {"FULLY_CONNECTED", 3, ImportDense},
    {"LOGISTIC", 1, ImportUnary<kLogistic>},
    {"MAX_POOL_2D", 1, ImportPool<Pool::Kind::kMax>},
    {"MEAN", 1, ImportMean},
    {"MUL", 2, ImportArithmetic<kMultiply>},
    {"RELU", 1, ImportUnary<kIdentity, Activation::RELU>},
    {"RELU6", 1, ImportUnary<kIdentity, Activation::RELU6>},
    {"RELU_N1_TO_1", 1, ImportUnary<kIdentity, Activation::RELU_N1_TO_1>},
    {"RESHAPE", 1, ImportReshape},
    {"SOFTMAX", 1, ImportSoftmax},
    {"SQUEEZE", 1, ImportSqueeze},
    {"SUB", 2, ImportArithmetic<kSubtract>},
    {"TANH", 1, ImportUnary<kTanh>},
    {"custom operator \"TFLite_Detection_PostProcess\"", 3, ImportDetection},
};

}  // namespace

const TfliteOperatorRule* FindTfliteOperator(absl::string_view name) {
  const auto* rule = std::ranges::find(kRules, name, &TfliteOperatorRule::name);
  return rule == std::end(kRules) ? nullptr : rule;
}

absl::Status ImportTfliteOperator(const TfliteOperatorRule& rule, const tflite::Operator& op,
                                  TfliteReader& reader) {
  TfliteNode node(op, reader);
  return rule.import(node);
}

}  // namespace inferry
