// Resizing and box detection.

#include <cmath>
#include <cstdint>
#include <memory>
#include <vector>

#include "engine/base/text.h"
#include "engine/import/tflite/rules.h"
#include "engine/ops/detection.h"
#include "engine/ops/resize.h"
#include "flatbuffers/flexbuffers.h"

namespace inferry {
namespace {

// In float and in TFLite's order, as the rounding decides which pixel is nearest. With `coarse`,
// positions are multiples of 1/1024, as in its kernels for signed integers.
Resize::Locator Locator(bool nearest, bool align_corners, bool half_pixel, bool coarse) {
  return [=](int64_t position, int64_t input_size, const Resize::Axis& axis) {
    const int64_t less = align_corners && axis.size > 1 ? 1 : 0;
    const int64_t from = input_size - less;
    const int64_t to = axis.size - less;
    if (coarse) {
      const int64_t step = (1024 * from + to / 2) / to;
      const int64_t shift = half_pixel ? 512 - step / 2 : 0;
      return static_cast<float>(position * step - shift) / 1024;
    }
    const float half = half_pixel ? 0.5F : 0;
    const float scaled =
        (static_cast<float>(position) + half) * (static_cast<float>(from) / static_cast<float>(to));
    return !nearest ? scaled - half : align_corners ? std::round(scaled) : scaled;
  };
}

template <typename Options>
absl::Status EmitResize(TfliteNode& node, const Options* given, bool nearest) {
  ASSIGN_OR_RETURN(const ValueId input, node.InputAsOutput(0));
  if (node.rank(input) != 4)
    return InvalidArgument("the input has shape ", ToString(node.shape(input)),
                           "; it must be [N,H,W,C]");
  ASSIGN_OR_RETURN(const ElementType type, node.OutputType());
  const Resize::Options options = {
      nearest ? Resize::Method::kNearest : Resize::Method::kLinear,
      Locator(nearest, given != nullptr && given->align_corners(),
              given != nullptr && given->half_pixel(),
              !nearest && (type.dtype == DType::kInt8 || type.dtype == DType::kInt16))};
  const auto make = [options](absl::Span<const Numbers> settings) -> absl::StatusOr<Resize> {
    ASSIGN_OR_RETURN(const Shape size, SizesOf(settings[0], 2));
    return Resize(1, {{{size[0]}, {size[1]}}}, options);
  };
  return node.EmitSame(node.AddBound(make, {input}, {node.Input(1)}, type));
}

absl::Status ImportBilinear(TfliteNode& node) {
  return EmitResize(node, node.op().options_as_BilinearOptions(), false);
}

absl::Status ImportNearest(TfliteNode& node) {
  return EmitResize(node, node.op().options_as_NearestOptions(), true);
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
  ASSIGN_OR_RETURN(std::vector<ValueId> inputs, node.Inputs(3));
  for (ValueId& input : inputs) {
    ASSIGN_OR_RETURN(input, node.Convert(input, {}));  // Vectorized, on the device.
  }
  ASSIGN_OR_RETURN(const std::vector<ValueId> outputs,
                   node.Append({std::make_shared<DetectBoxes>(options), inputs}, {}));
  for (size_t i = 0; i < outputs.size(); ++i) RETURN_IF_ERROR(node.Define(i, outputs[i]));
  return absl::OkStatus();
}

constexpr TfliteRule kRules[] = {
    {"RESIZE_BILINEAR", ImportBilinear},
    {"RESIZE_NEAREST_NEIGHBOR", ImportNearest},
    {"\"TFLite_Detection_PostProcess\"", ImportDetection},
};

}  // namespace

absl::Span<const TfliteRule> TfliteVisionRules() { return kRules; }

}  // namespace inferry
