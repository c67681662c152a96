#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "engine/base/status_macros.h"
#include "server/vision/postprocess/boxes.h"
#include "server/vision/postprocess/postprocessor.h"

namespace inferry {
namespace {

constexpr int64_t kFirstClass = 5;      // After the box and the objectness score.
constexpr double kIouThreshold = 0.45;  // As in YOLOX's demo.

// Tells pixel centres, which spread over the input, from cell offsets, which stay small.
bool AreInPixels(absl::Span<const float> values, size_t columns, Size input) {
  double sum = 0;
  double count = 0;
  for (size_t i = 0; i < values.size(); i += columns, ++count) sum += values[i];
  return sum / count > input.width / 8.0;
}

absl::StatusOr<Predictions> Decode(const ModelOutputs& outputs) {
  constexpr char kWanted[] =
      "one output of [1, anchors, 5 + classes], with an anchor for each cell of its grids";
  ASSIGN_OR_RETURN(const Tensor tensor, outputs.Only(kWanted));
  const Shape& shape = tensor.shape();
  const Size input = outputs.transform.input;
  if (Rank(shape) != 3 || shape[0] != 1 || shape[2] <= kFirstClass ||
      (shape[1] != CountCells(input, 32) && shape[1] != CountCells(input, 64)))
    return outputs.ShapeError(kWanted);
  RETURN_IF_ERROR(outputs.CheckLabels(shape[2] - kFirstClass));

  absl::Span<const float> rest = tensor.values<float>();
  const bool are_in_pixels = AreInPixels(rest, shape[2], input);
  std::vector<Candidate> candidates;
  for (int stride = 8; !rest.empty(); stride *= 2) {
    for (int y = 0; y < input.height; y += stride) {
      for (int x = 0; x < input.width; x += stride, rest.remove_prefix(shape[2])) {
        const absl::Span<const float> row = rest.first(shape[2]);
        const float* best = std::max_element(row.begin() + kFirstClass, row.end());
        if (!outputs.IsConfident(row[4] * *best)) continue;
        const double step = stride;
        candidates.push_back({are_in_pixels
                                  ? AroundCentre(row[0], row[1], row[2], row[3])
                                  : AroundCentre(x + row[0] * step, y + row[1] * step,
                                                 std::exp(row[2]) * step, std::exp(row[3]) * step),
                              best - row.begin() - kFirstClass, row[4] * *best});
      }
    }
  }
  return SuppressOverlaps(outputs, std::move(candidates), kIouThreshold);
}

}  // namespace

constexpr Postprocessor kYoloxPostprocessor = {.name = "yolox",
                                               .decode = Decode,
                                               .min_confidence = 0.4,
                                               .max_results = kMostResults,
                                               .resize = "letterbox_corner",
                                               .is_detector = true};

}  // namespace inferry
