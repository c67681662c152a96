#include "clients/cli/remote/result_format.h"

#include "clients/cli/io/json.h"
#include "clients/cli/io/npz.h"
#include "engine/tensor/npy.h"

namespace inferry {

ResultFormat::ResultFormat(const ModelCaller& model, const WorkOptions& options)
    : has_one_output_(model.output_names().size() == 1),
      saves_predictions_(model.has_decoder() && !options.raw),
      photo_options_{.min_confidence = options.min_confidence, .max_results = options.max_results} {
  if (!saves_predictions_) photo_options_.outputs = model.output_names();
  if (!options.drawing.empty()) photo_options_.outputs.emplace_back("answer");
}

std::filesystem::path ResultFormat::NameFor(std::filesystem::path input, bool is_photo) const {
  const char* extension = is_photo && saves_predictions_ ? ".json"
                          : has_one_output_              ? ".npy"
                                                         : ".npz";
  if (input.extension() != extension) input += extension;
  return input;
}

absl::StatusOr<std::string> ResultFormat::Serialize(const Outcome& outcome, bool is_photo) const {
  if (is_photo && saves_predictions_) {
    Json predictions = Json::parse(outcome.predictions);
    for (const char* key : {"device", "inferenceMs", "processMs"}) predictions.erase(key);
    return predictions.dump() + "\n";
  }
  if (has_one_output_) return SerializeNpy(outcome.outputs.at(0).tensor);
  return SerializeNpz(outcome.outputs);
}

}  // namespace inferry
