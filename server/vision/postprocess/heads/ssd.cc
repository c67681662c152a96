#include <array>

#include "engine/base/status_macros.h"
#include "server/vision/postprocess/boxes.h"
#include "server/vision/postprocess/postprocessor.h"

namespace inferry {
namespace {

absl::StatusOr<Predictions> Decode(const ModelOutputs& outputs) {
  constexpr char kWanted[] = "the four outputs of TFLite_Detection_PostProcess";
  const std::vector<int>& places = outputs.metadata.detection_outputs;
  std::array<absl::Span<const float>, 4> parts;
  if (places.size() != parts.size()) return outputs.ShapeError(kWanted);
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto place = static_cast<size_t>(places[i]);
    if (place >= outputs.tensors.size() || outputs.tensors[place].dtype() != DType::kFloat32)
      return outputs.ShapeError(kWanted);
    parts[i] = outputs.tensors[place].values<float>();
  }
  const auto& [edges, classes, scores, count] = parts;
  if (edges.size() != 4 * scores.size() || classes.size() != scores.size() || count.size() != 1)
    return outputs.ShapeError(kWanted);
  RETURN_IF_ERROR(outputs.CheckLabels(outputs.metadata.detection_classes));

  const auto [width, height] = outputs.transform.input;
  Predictions predictions;
  for (size_t i = 0; i < scores.size() && static_cast<float>(i) < count[0]; ++i) {
    const absl::Span<const float> edge = edges.subspan(4 * i, 4);
    AddBox(outputs,
           {edge[1] * static_cast<double>(width), edge[0] * static_cast<double>(height),
            edge[3] * static_cast<double>(width), edge[2] * static_cast<double>(height)},
           classes[i], scores[i], predictions.list);
  }
  KeepMostConfident(predictions, outputs.options.max_results);
  return predictions;
}

}  // namespace

constexpr Postprocessor kSsdPostprocessor = {.name = "ssd",
                                             .decode = Decode,
                                             .min_confidence = 0.4,
                                             .max_results = kMostResults,
                                             .is_detector = true};

}  // namespace inferry
