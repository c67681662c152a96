#include "server/vision/postprocess/answer.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/escaping.h"
#include "nlohmann/json.hpp"
#include "server/base/labels.h"

namespace inferry {
namespace {

using Json = nlohmann::ordered_json;

// Clients expect a number from 0 to 1, and a float's noise in its digits helps nobody.
double Share(double value) { return std::round(std::clamp(value, 0.0, 1.0) * 1e7) / 1e7; }

Json ToJson(const Prediction& prediction, const std::vector<std::string>& labels) {
  Json json = {{"label", prediction.text}};
  if (const std::optional<int64_t> number = prediction.class_number) {
    const bool has_label = *number < std::ssize(labels) && IsName(labels[*number]);
    json["label"] = has_label ? labels[*number] : std::to_string(*number);
    json["class"] = *number;
  }
  json["confidence"] = Share(prediction.confidence);
  if (prediction.box) {
    json["x_min"] = std::lround(prediction.box->left);
    json["y_min"] = std::lround(prediction.box->top);
    json["x_max"] = std::lround(prediction.box->right);
    json["y_max"] = std::lround(prediction.box->bottom);
  }
  for (const auto [x, y] : prediction.corners)
    json["corners"].push_back({std::lround(x), std::lround(y)});
  if (prediction.area) json["area"] = Share(*prediction.area);
  return json;
}

}  // namespace

std::string WriteAnswer(const Predictions& predictions, const std::vector<std::string>& labels,
                        const AnswerFacts& facts) {
  Json json = {{"success", true},
               {"model", std::string(facts.model)},
               {"decoder", std::string(facts.decoder)},
               {"width", facts.photo.width},
               {"height", facts.photo.height},
               {"count", predictions.list.size()},
               {"truncated", predictions.is_truncated},
               {"predictions", Json::array()},
               {"device", std::string(facts.device)},
               {"inferenceMs", std::lround(Seconds(facts.inference) * 1e3)},
               {"processMs", std::lround(Seconds(facts.whole) * 1e3)}};
  for (const Prediction& prediction : predictions.list)
    json["predictions"].push_back(ToJson(prediction, labels));
  if (!predictions.mask_png.empty()) json["mask"] = absl::Base64Escape(predictions.mask_png);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace inferry
