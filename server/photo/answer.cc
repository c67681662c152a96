#include "server/photo/answer.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/escaping.h"
#include "nlohmann/json.hpp"
#include "server/labels.h"

namespace inferry {
namespace {

using Json = nlohmann::ordered_json;

// Clients expect a number from 0 to 1, and a float's noise in its digits helps nobody.
double Share(double value) { return std::round(std::clamp(value, 0.0, 1.0) * 1e7) / 1e7; }

Json ToJson(const Finding& finding, const std::vector<std::string>& labels) {
  Json json = {{"label", finding.text}};
  if (const std::optional<int64_t> number = finding.class_number) {
    const bool has_label = *number < std::ssize(labels) && IsName(labels[*number]);
    json["label"] = has_label ? labels[*number] : std::to_string(*number);
    json["class"] = *number;
  }
  json["confidence"] = Share(finding.confidence);
  if (finding.box) {
    json["x_min"] = std::lround(finding.box->left);
    json["y_min"] = std::lround(finding.box->top);
    json["x_max"] = std::lround(finding.box->right);
    json["y_max"] = std::lround(finding.box->bottom);
  }
  for (const auto [x, y] : finding.corners)
    json["corners"].push_back({std::lround(x), std::lround(y)});
  if (finding.area) json["area"] = Share(*finding.area);
  return json;
}

}  // namespace

std::string WriteAnswer(const Findings& findings, const std::vector<std::string>& labels,
                        const AnswerFacts& facts) {
  Json json = {{"success", true},
               {"model", std::string(facts.model)},
               {"decoder", std::string(facts.decoder)},
               {"width", facts.photo.width},
               {"height", facts.photo.height},
               {"count", findings.list.size()},
               {"truncated", findings.is_truncated},
               {"predictions", Json::array()},
               {"device", std::string(facts.device)},
               {"inferenceMs", std::lround(Seconds(facts.inference) * 1e3)},
               {"processMs", std::lround(Seconds(facts.whole) * 1e3)}};
  for (const Finding& finding : findings.list)
    json["predictions"].push_back(ToJson(finding, labels));
  if (!findings.mask_png.empty()) json["mask"] = absl::Base64Escape(findings.mask_png);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace inferry
