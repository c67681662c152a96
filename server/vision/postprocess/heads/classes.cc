#include <algorithm>
#include <vector>

#include "engine/base/status_macros.h"
#include "server/vision/postprocess/postprocessor.h"

namespace inferry {
namespace {

absl::StatusOr<Predictions> Decode(const ModelOutputs& outputs) {
  constexpr char kWanted[] = "one output with a score for each class";
  ASSIGN_OR_RETURN(const Tensor tensor, outputs.Only(kWanted));
  if (std::ranges::count(tensor.shape(), 1) + 1 < Rank(tensor.shape()))
    return outputs.ShapeError(kWanted);
  std::vector<float> scores(tensor.values<float>().begin(), tensor.values<float>().end());
  if (outputs.options.scores == ValueKind::kClassNumbers)
    return absl::FailedPreconditionError(
        "the model gives class numbers, and the decoder classes needs a score for each class; "
        "export it without its ArgMax");
  if (outputs.AreLogits()) {
    if (scores.size() == 1) {
      scores[0] = Sigmoid(scores[0]);
    } else {
      Softmax(absl::MakeSpan(scores));
    }
  }
  // A binary classifier scores its second class.
  if (scores.size() == 1 && outputs.labels.size() == 2) scores = {1 - scores[0], scores[0]};
  RETURN_IF_ERROR(outputs.CheckLabels(std::ssize(scores)));
  Predictions predictions;
  for (int64_t number = 0; number < std::ssize(scores); ++number) {
    if (outputs.IsConfident(scores[number])) predictions.list.push_back({number, scores[number]});
  }
  KeepMostConfident(predictions, outputs.options.max_results);
  return predictions;
}

}  // namespace

constexpr Postprocessor kClassesPostprocessor = {.name = "classes",
                                                 .decode = Decode,
                                                 .max_results = 5,
                                                 .needs_score_kind = true,
                                                 .needs_size = true};

}  // namespace inferry
