#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/core/status_macros.h"
#include "server/photo/decoder.h"

namespace inferry {
namespace {

absl::StatusOr<Findings> Decode(const ModelOutputs& outputs) {
  constexpr char kWanted[] = "one output with a score for each class";
  ASSIGN_OR_RETURN(const Tensor tensor, outputs.Only(kWanted));
  if (std::ranges::count(tensor.shape(), 1) + 1 < Rank(tensor.shape()))
    return outputs.Misfit(kWanted);
  std::vector<float> scores(tensor.values<float>().begin(), tensor.values<float>().end());
  RETURN_IF_ERROR(outputs.CheckLabels(std::ssize(scores)));
  if (outputs.AreLogits(scores)) {
    if (scores.size() == 1) {
      scores[0] = 1 / (1 + std::exp(-scores[0]));  // It stands against 0 for "no".
    } else {
      Softmax(absl::MakeSpan(scores));
    }
  }
  Findings findings;
  for (int64_t number = 0; number < std::ssize(scores); ++number) {
    if (outputs.IsConfident(scores[number])) findings.list.push_back({number, scores[number]});
  }
  KeepMostConfident(findings.list, outputs.options.max_results);
  return findings;
}

}  // namespace

constexpr Decoder kClassesDecoder = {.name = "classes", .decode = Decode, .max_results = 5};

}  // namespace inferry
