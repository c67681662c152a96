#include "server/model/served_model.h"

#include <algorithm>

#include "engine/base/status_macros.h"
#include "server/base/labels.h"

namespace inferry {

absl::Status ServedModel::Configure() {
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
  const bool has_bytes = std::ranges::any_of(request.inputs, &InferTensor::is_bytes);
  for (const auto& pipeline : pipelines) {
    if (pipeline->signature().takes_bytes == has_bytes) return *pipeline;
  }
  return *device;
}

}  // namespace inferry
