#ifndef INFERRY_SERVER_VISION_POSTPROCESS_POSTPROCESSOR_H_
#define INFERRY_SERVER_VISION_POSTPROCESS_POSTPROCESSOR_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "engine/tensor/file_metadata.h"
#include "engine/tensor/signature.h"
#include "engine/tensor/tensor.h"
#include "protos/config.pb.h"
#include "server/vision/preprocess/image_transform.h"

namespace inferry {

// Places are in the photo's pixels.
struct Prediction {
  std::optional<int64_t> class_number;
  float confidence = 0;
  std::optional<Box> box;
  std::string text;  // The label, if it has no class.
  std::vector<Point> corners;
  std::optional<double> area;
};

struct Predictions {
  std::vector<Prediction> list;
  std::string mask_png;
  bool is_truncated = false;  // More were confident than max_results allows.
};

inline constexpr int kMostResults = 10000;

struct PostprocessOptions {
  double min_confidence = 0;
  size_t max_results = 0;
  std::optional<double> iou_threshold;
  ValueKind scores = ValueKind::kUnknown;
  std::optional<config::Photo::YoloHead> yolo_head;
  std::optional<config::Photo::Blank> blank;
  bool is_channels_first = false;  // As the model's input is.
};

// What a model gave for one photo.
struct ModelOutputs {
  // The model's one output, if it holds real numbers. `wanted` describes it in the error.
  absl::StatusOr<Tensor> Only(absl::string_view wanted) const;
  absl::Status Misfit(absl::string_view wanted) const;
  // Having no labels is no error.
  absl::Status CheckLabels(int64_t classes) const;
  bool AreLogits() const { return options.scores == ValueKind::kLogits; }
  // A NaN is not.
  bool IsConfident(float score) const { return score >= options.min_confidence; }

  std::vector<Tensor> tensors;  // FP32, but for plain integers.
  ImageTransform transform;
  PostprocessOptions options;
  const FileMetadata& metadata;
  const std::vector<std::string>& labels;
  absl::string_view decoder;
};

// Turns a kind of outputs into predictions. It is also tried on zeros when a model loads, so it
// should check shapes and labels whatever the values are. Values may be anything, NaN included.
struct Postprocessor {
  absl::string_view name;
  absl::StatusOr<Predictions> (*decode)(const ModelOutputs& outputs);

  // The defaults for its models.
  double min_confidence = 0;
  int max_results = 1;
  absl::string_view resize;  // Empty leaves it to the input's shape.
  int max_side = 2048;
  int size_multiple = 1;

  bool is_detector = false;  // It finds objects, with boxes.
  bool needs_score_kind = false;
  bool needs_size = false;  // Its models work only near the size that they were trained at.
};

// The error lists the names.
absl::StatusOr<const Postprocessor*> FindPostprocessor(absl::string_view name);
std::string PostprocessorNames();

// Sorts by falling confidence, and keeps the order of equals.
void KeepMostConfident(Predictions& predictions, size_t count);
void Softmax(absl::Span<float> scores);
float Sigmoid(float logit);

// Which end of a CTC model's classes is the blank, by its outputs for a picture with no text.
std::optional<config::Photo::Blank> FindCtcBlank(const ModelOutputs& outputs);

extern const Postprocessor kClassesPostprocessor;
extern const Postprocessor kCtcPostprocessor;
extern const Postprocessor kDbnetPostprocessor;
extern const Postprocessor kMaskPostprocessor;
extern const Postprocessor kSsdPostprocessor;
extern const Postprocessor kUltralyticsPostprocessor;
extern const Postprocessor kYoloxPostprocessor;

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_POSTPROCESS_POSTPROCESSOR_H_
