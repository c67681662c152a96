#include "server/model/served_model.h"

#include <algorithm>

#include "engine/base/status_macros.h"
#include "server/base/labels.h"
#include "server/text/text_encoding.h"
#include "server/text/text_model.h"

namespace inferry {

absl::Status ServedModel::Configure() {
  if (ensemble() != nullptr) {
    vision.input = absl::FailedPreconditionError("it is an ensemble");
    ASSIGN_OR_RETURN(ports, Ports::ForEnsemble(settings));
    return absl::OkStatus();
  }
  if (const TextConfig* text = settings.text.get()) {
    const bool embeds = text->task == TextTask::kEmbedding;
    const int64_t features = signature().outputs[0].shape.back();
    if (!embeds && features != std::ssize(text->labels))
      return InvalidArgument("it gives ", features, " scores, and id2label has ",
                             text->labels.size());
    const auto width = text->dimensions == 0
                           ? features
                           : static_cast<int64_t>(std::min<uint64_t>(text->dimensions, features));
    ports = {.inputs = {{kTextInput, InferTensor::kBytes, {kDynamic}}},
             .outputs = {{embeds ? kEmbeddingOutput : kScoresOutput,
                          DType::kFloat32,
                          {kDynamic, width},
                          {},
                          text->labels},
                         {kTokenCountOutput, DType::kInt32, {kDynamic}},
                         {kTruncatedOutput, DType::kBool, {kDynamic}}},
             .has_batch_axis = true};
    if (text->task == TextTask::kReranking)
      ports.inputs.push_back({kPairInput, InferTensor::kBytes, {kDynamic}});
    vision.input = absl::FailedPreconditionError("it takes text");
    return CheckTextInputs(signature());
  }
  ASSIGN_OR_RETURN(ports, Ports::Create(signature(), settings));
  absl::StatusOr<std::vector<std::string>> labels = std::vector<std::string>();
  const auto labelled = std::ranges::find_if(
      ports.outputs, [](const ServedPort& port) { return !port.labels.empty(); });
  if (labelled != ports.outputs.end()) {
    labels = labelled->labels;
  } else if (!settings.photo_labels.empty()) {
    labels = ReadLabels(settings.photo_labels);
  }
  vision = VisionConfig::Make(signature(), hosted->metadata, settings.photo,
                              labels.value_or(std::vector<std::string>()));
  if (!labels.ok()) vision.decoding = absl::FailedPreconditionError(labels.status().message());
  return absl::OkStatus();
}

const Servable& ServedModel::ServableFor(const InferRequest& request) const {
  if (front != nullptr) return *front;
  const bool has_bytes = std::ranges::any_of(request.inputs, &InferTensor::is_bytes);
  for (const auto& pipeline : pipelines) {
    if (pipeline->signature().takes_bytes == has_bytes) return *pipeline;
  }
  return *device;
}

}  // namespace inferry
