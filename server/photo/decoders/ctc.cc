#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "engine/core/status_macros.h"
#include "server/photo/decoder.h"

namespace inferry {
namespace {

constexpr int64_t kBlank = 0;

// Takes each step's best class. A character lasts until another one or a blank comes.
absl::StatusOr<Findings> Decode(const ModelOutputs& outputs) {
  constexpr char kWanted[] = "one output of [1, steps, classes]";
  ASSIGN_OR_RETURN(const Tensor tensor, outputs.Only(kWanted));
  const Shape& shape = tensor.shape();
  if (Rank(shape) != 3 || shape[0] != 1) return outputs.Misfit(kWanted);
  const int64_t characters = std::ssize(outputs.labels);
  if (shape[2] != characters + 1 && shape[2] != characters + 2)
    return absl::FailedPreconditionError(
        absl::StrCat("there are ", characters, " labels and the model has ", shape[2],
                     " classes, with the blank; set labels to its file of characters"));

  const bool are_logits = outputs.AreLogits(tensor.values<float>());
  Finding line;
  int count = 0;
  for (int64_t step = 0, previous = kBlank; step < shape[1]; ++step) {
    const auto given = tensor.values<float>().subspan(step * shape[2], shape[2]);
    const int64_t best = std::ranges::max_element(given) - given.begin();
    if (std::exchange(previous, best) == best || best == kBlank) continue;
    std::vector<float> scores(given.begin(), given.end());
    if (are_logits) Softmax(absl::MakeSpan(scores));
    line.text += best <= characters ? outputs.labels[best - 1] : " ";
    line.confidence += (scores[best] - line.confidence) / static_cast<float>(++count);
  }
  if (absl::StripAsciiWhitespace(line.text).empty() || !outputs.IsConfident(line.confidence))
    return Findings{};
  return Findings{{line}};
}

}  // namespace

constexpr Decoder kCtcDecoder = {.name = "ctc", .decode = Decode};

}  // namespace inferry
