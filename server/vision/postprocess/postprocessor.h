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

// Coordinates are in the image's pixels.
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
  bool is_truncated = false;  // More passed min_confidence than max_results allows.
};

inline constexpr int kMostResults = 10000;

struct PostprocessOptions {
  double min_confidence = 0;
  size_t max_results = 0;
  std::optional<double> iou_threshold;
  ValueKind scores = ValueKind::kUnknown;
  std::optional<config::Photo::YoloHead> yolo_head;
  std::optional<config::Photo::Blank> blank;
  bool is_channels_first = false;  // The layout of the model's input.
};

// A model's outputs for one image, with what a postprocessor needs to read them.
struct ModelOutputs {
  // Returns the model's single output, which must be float. `wanted` describes it in the error.
  absl::StatusOr<Tensor> Only(absl::string_view wanted) const;
  absl::Status ShapeError(absl::string_view wanted) const;
  // Having no labels is no error.
  absl::Status CheckLabels(int64_t classes) const;
  bool AreLogits() const { return options.scores == ValueKind::kLogits; }
  // False for NaN.
  bool IsConfident(float score) const { return score >= options.min_confidence; }

  std::vector<Tensor> tensors;  // FP32, except for unquantized integers.
  ImageTransform transform;
  PostprocessOptions options;
  const FileMetadata& metadata;
  const std::vector<std::string>& labels;
  absl::string_view decoder;
};

// Turns one kind of model outputs into predictions. It also runs on zeros when a model loads, so it
// should check shapes and labels whatever the values are. Values may be anything, NaN included.
struct Postprocessor {
  absl::string_view name;
  absl::StatusOr<Predictions> (*decode)(const ModelOutputs& outputs);

  // Defaults for the models that use it.
  double min_confidence = 0;
  int max_results = 1;
  absl::string_view resize;  // If empty, the input's shape decides.
  int max_side = 2048;
  int size_multiple = 1;

  bool is_detector = false;  // It finds objects, with boxes.
  bool needs_score_kind = false;
  bool needs_size = false;  // Its models work only near their training size.
};

// The error lists the valid names.
absl::StatusOr<const Postprocessor*> FindPostprocessor(absl::string_view name);
std::string PostprocessorNames();

// Keeps the `count` most confident predictions, stably sorted by descending confidence.
void KeepMostConfident(Predictions& predictions, size_t count);
void Softmax(absl::Span<float> scores);
float Sigmoid(float logit);

// Infers whether a CTC model's blank is the first or last class, from an image with no text.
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
