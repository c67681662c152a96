#ifndef INFERRY_ENGINE_OPS_DETECTION_H_
#define INFERRY_ENGINE_OPS_DETECTION_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "engine/graph/operator.h"

namespace inferry {

struct DetectionOptions {
  int64_t max_detections = 0;
  int64_t max_classes_per_detection = 1;
  int64_t detections_per_class = 100;
  int64_t classes = 0;  // Without the background.
  // One suppression pass per class ("regular"), not one over each anchor's best class ("fast").
  bool suppress_per_class = false;
  float score_threshold = 0;
  float iou_threshold = 0;
  float y_scale = 1;
  float x_scale = 1;
  float height_scale = 1;
  float width_scale = 1;
  // If set, the scores come as logits, and this is the type that their sigmoid is rounded to.
  std::optional<ElementType> sigmoid_type;
};

// An SSD's last step: box decoding and non-maximum suppression.
// Inputs: encodings [1,N,>=4], scores [1,N,classes (+1 for a leading background)], anchors [N,4].
// Outputs, with M = max_detections * max_classes_per_detection: boxes [1,M,4] as ymin, xmin, ymax,
// xmax; classes [1,M]; scores [1,M]; count [1]. Unused rows are zero.
struct DetectBoxes final : Operator {
  explicit DetectBoxes(DetectionOptions options) : options(std::move(options)) {}

  absl::string_view name() const override { return "DetectBoxes"; }
  Placement placement() const override { return Placement::kHost; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;

  DetectionOptions options;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_DETECTION_H_
