#include "server/vision/postprocess/boxes.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "engine/tensor/suppression.h"

namespace inferry {
namespace {

// As in Ultralytics. It bounds the time that a request with a min_confidence of 0 can take.
constexpr size_t kMostCandidates = 30000;

}  // namespace

Box AroundCentre(double x, double y, double width, double height) {
  return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
}

void AddBox(const ModelOutputs& outputs, const Box& box, double class_number, float confidence,
            std::vector<Prediction>& predictions) {
  const Box shown = outputs.transform.ToImage(box);
  if (outputs.IsConfident(confidence) && shown.width() > 0 && shown.height() > 0 &&
      class_number > -0.5 && class_number < INT32_MAX)
    predictions.push_back({std::llround(class_number), confidence, shown});
}

Predictions SuppressOverlaps(const ModelOutputs& outputs, std::vector<Candidate> candidates,
                             double usual_iou) {
  Suppression<Box> suppression(outputs.options.iou_threshold.value_or(usual_iou));
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::confidence);
  Predictions predictions = {.is_truncated = candidates.size() > kMostCandidates};
  for (const Candidate& next : absl::MakeSpan(candidates).subspan(0, kMostCandidates)) {
    if (predictions.list.size() > outputs.options.max_results) break;
    if (!suppression.Keep(next.box, next.class_number)) continue;
    AddBox(outputs, next.box, static_cast<double>(next.class_number), next.confidence,
           predictions.list);
  }
  KeepMostConfident(predictions, outputs.options.max_results);
  return predictions;
}

int64_t CountCells(Size input, int largest_stride, int smallest_stride) {
  int64_t cells = 0;
  for (int stride = smallest_stride; stride <= largest_stride; stride *= 2)
    cells += Size{CeilDiv(input.width, stride), CeilDiv(input.height, stride)}.pixels();
  return cells;
}

}  // namespace inferry
