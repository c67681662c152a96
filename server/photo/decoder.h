#ifndef INFERRY_SERVER_PHOTO_DECODER_H_
#define INFERRY_SERVER_PHOTO_DECODER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "engine/core/model_notes.h"
#include "engine/core/signature.h"
#include "engine/core/tensor.h"
#include "protos/config.pb.h"
#include "server/photo/framing.h"

namespace inferry {

// Places are in the photo's pixels.
struct Finding {
  std::optional<int64_t> class_number;
  float confidence = 0;
  std::optional<Box> box;
  std::string text;  // The label, if it has no class.
  std::vector<Point> corners;
  std::optional<double> area;
};

struct Findings {
  std::vector<Finding> list;
  std::string mask_png;
  bool is_truncated = false;  // More were confident than max_results allows.
};

inline constexpr int kMostResults = 10000;

struct DecoderOptions {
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
  Framing framing;
  DecoderOptions options;
  const ModelNotes& notes;
  const std::vector<std::string>& labels;
  absl::string_view decoder;
};

// Turns a kind of outputs into findings. It is also tried on zeros when a model loads, so it should
// check shapes and labels whatever the values are. Values may be anything, NaN included.
struct Decoder {
  absl::string_view name;
  absl::StatusOr<Findings> (*decode)(const ModelOutputs& outputs);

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
absl::StatusOr<const Decoder*> FindDecoder(absl::string_view name);
std::string DecoderNames();

// Sorts by falling confidence, and keeps the order of equals.
void KeepMostConfident(Findings& findings, size_t count);
void Softmax(absl::Span<float> scores);
float Sigmoid(float logit);

// Which end of a CTC model's classes is the blank, by its outputs for a picture with no text.
std::optional<config::Photo::Blank> FindCtcBlank(const ModelOutputs& outputs);

extern const Decoder kClassesDecoder;
extern const Decoder kCtcDecoder;
extern const Decoder kDbnetDecoder;
extern const Decoder kMaskDecoder;
extern const Decoder kSsdDecoder;
extern const Decoder kUltralyticsDecoder;
extern const Decoder kYoloxDecoder;

}  // namespace inferry

#endif  // INFERRY_SERVER_PHOTO_DECODER_H_
