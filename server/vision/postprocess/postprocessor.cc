#include "server/vision/postprocess/postprocessor.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "absl/strings/str_join.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "server/base/labels.h"

namespace inferry {
namespace {

constexpr const Postprocessor* kPostprocessors[] = {
    &kClassesPostprocessor, &kSsdPostprocessor, &kYoloxPostprocessor, &kUltralyticsPostprocessor,
    &kDbnetPostprocessor,   &kCtcPostprocessor, &kMaskPostprocessor};

}  // namespace

std::string PostprocessorNames() {
  return absl::StrJoin(kPostprocessors, ", ", [](std::string* out, const Postprocessor* decoder) {
    absl::StrAppend(out, decoder->name);
  });
}

absl::StatusOr<const Postprocessor*> FindPostprocessor(absl::string_view name) {
  for (const Postprocessor* decoder : kPostprocessors) {
    if (decoder->name == name) return decoder;
  }
  return InvalidArgument("decoder is ", Quoted(name), "; it must be one of ", PostprocessorNames());
}

absl::StatusOr<Tensor> ModelOutputs::Only(absl::string_view wanted) const {
  if (tensors.size() != 1 || tensors[0].dtype() != DType::kFloat32 || IsEmpty(tensors[0].shape()))
    return ShapeError(wanted);
  return tensors[0];
}

absl::Status ModelOutputs::ShapeError(absl::string_view wanted) const {
  constexpr size_t kShown = 8;
  const auto describe = [](std::string* out, const Tensor& tensor) {
    absl::StrAppend(out, NameOf(tensor.dtype()), " ", ToString(tensor.shape()));
  };
  return absl::FailedPreconditionError(
      absl::StrCat("the decoder ", decoder, " needs ", wanted, ", and the model gives ",
                   absl::StrJoin(absl::MakeSpan(tensors).subspan(0, kShown), ", ", describe),
                   tensors.size() > kShown ? ", ..." : ""));
}

absl::Status ModelOutputs::CheckLabels(int64_t classes) const {
  const int64_t count = std::ssize(labels);
  if (count == 0 || count == classes) return absl::OkStatus();
  const char* advice = "use the labels that it was trained with";
  if (count + 1 == classes && !IsBackground(labels[0]))
    advice = "if its class 0 is the background, add that as a first line";
  if (count - 1 == classes && IsBackground(labels[0]))
    advice = labels[0].empty() ? "its classes are numbered from 0, and the labels from 1"
                               : "if it has no class for the background, take out the first line";
  return absl::FailedPreconditionError(
      absl::StrCat("there are ", count, " labels, from ", Quoted(labels[0]), " to ",
                   Quoted(labels.back()), ", and the model has ", classes, " classes; ", advice));
}

void KeepMostConfident(Predictions& predictions, size_t count) {
  std::ranges::stable_sort(predictions.list, std::greater(), &Prediction::confidence);
  if (predictions.list.size() <= count) return;
  predictions.list.resize(count);
  predictions.is_truncated = true;
}

float Sigmoid(float logit) { return 1 / (1 + std::exp(-logit)); }

void Softmax(absl::Span<float> scores) {
  const float largest = *std::ranges::max_element(scores);
  double total = 0;
  for (float& score : scores) total += score = std::exp(score - largest);
  for (float& score : scores) score = static_cast<float>(score / total);
}

}  // namespace inferry
