#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "engine/base/status_macros.h"
#include "server/vision/postprocess/postprocessor.h"

namespace inferry {
namespace {

using config::Photo;

// Returns the output as [steps, classes].
absl::StatusOr<Tensor> StepsOf(const ModelOutputs& outputs) {
  constexpr char kWanted[] = "one output of [1, steps, classes] or [steps, 1, classes]";
  ASSIGN_OR_RETURN(const Tensor tensor, outputs.Only(kWanted));
  const Shape& shape = tensor.shape();
  if (Rank(shape) != 3 || (shape[0] != 1 && shape[1] != 1)) return outputs.ShapeError(kWanted);
  return tensor.Reshaped({shape[0] * shape[1], shape[2]});
}

absl::Span<const float> ScoresAt(const Tensor& steps, int64_t step) {
  return steps.values<float>().subspan(step * steps.shape()[1], steps.shape()[1]);
}

int64_t BestOf(absl::Span<const float> scores) {
  return std::ranges::max_element(scores) - scores.begin();
}

// Greedy CTC decoding: takes each step's best class, merges repeats and drops blanks.
absl::StatusOr<Predictions> Decode(const ModelOutputs& outputs) {
  ASSIGN_OR_RETURN(const Tensor steps, StepsOf(outputs));
  const int64_t classes = steps.shape()[1];
  const int64_t characters = std::ssize(outputs.labels);
  const bool is_blank_last = outputs.options.blank == Photo::last;
  // PaddleOCR's classes are the blank, the characters, and then a space.
  if (classes != characters + 1 && (classes != characters + 2 || is_blank_last))
    return absl::FailedPreconditionError(
        absl::StrCat("there are ", characters, " labels and the model has ", classes,
                     " classes, with the blank; set labels to its file of characters"));

  const int64_t blank = is_blank_last ? classes - 1 : 0;
  Prediction line;
  int count = 0;
  for (int64_t step = 0, previous = blank; step < steps.shape()[0]; ++step) {
    const absl::Span<const float> given = ScoresAt(steps, step);
    const int64_t best = BestOf(given);
    if (std::exchange(previous, best) == best || best == blank) continue;
    std::vector<float> scores(given.begin(), given.end());
    if (outputs.AreLogits()) Softmax(absl::MakeSpan(scores));
    const int64_t character = is_blank_last ? best : best - 1;
    line.text += character < characters ? outputs.labels[character] : " ";
    line.confidence += (scores[best] - line.confidence) / static_cast<float>(++count);
  }
  if (absl::StripAsciiWhitespace(line.text).empty() || !outputs.IsConfident(line.confidence))
    return Predictions{};
  return Predictions{{line}};
}

}  // namespace

std::optional<Photo::Blank> FindCtcBlank(const ModelOutputs& outputs) {
  const absl::StatusOr<Tensor> steps = StepsOf(outputs);
  if (!steps.ok()) return std::nullopt;
  std::vector<int64_t> wins(steps->shape()[1]);
  for (int64_t step = 0; step < steps->shape()[0]; ++step) ++wins[BestOf(ScoresAt(*steps, step))];
  if (2 * wins.front() > steps->shape()[0]) return Photo::first;
  // With one more class, the last may be a space.
  if (2 * wins.back() > steps->shape()[0] && wins.size() == outputs.labels.size() + 1)
    return Photo::last;
  return std::nullopt;
}

constexpr Postprocessor kCtcPostprocessor = {
    .name = "ctc", .decode = Decode, .needs_score_kind = true};

}  // namespace inferry
