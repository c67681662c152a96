#include "server/service/detectors.h"

#include <algorithm>

#include "engine/base/text.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

struct Detector {
  std::string name;
  absl::Status status;
};

// Also those that lack a setting, if `all`.
std::vector<Detector> FindDetectors(const ModelTable& table, bool all) {
  std::vector<Detector> detectors;
  for (const auto& [name, row] : table.Rows()) {
    if (row.serving.empty()) continue;
    const VisionConfig& vision = row.serving.rbegin()->second->vision;
    if (vision.decoder != nullptr && vision.decoder->is_detector && (all || vision.status().ok()))
      detectors.push_back({name, vision.status()});
  }
  return detectors;
}

}  // namespace

std::vector<std::string> ListDetectors(const ModelTable& table) {
  std::vector<std::string> names;
  for (const Detector& detector : FindDetectors(table, false)) names.push_back(detector.name);
  return names;
}

absl::StatusOr<std::string> DefaultDetector::Choose(const ModelTable& table) {
  const std::lock_guard lock(mutex_);
  std::vector<Detector> detectors = FindDetectors(table, false);
  if (std::ranges::count(detectors, chosen_, &Detector::name) > 0) return chosen_;
  if (!detectors.empty()) {
    chosen_ = detectors[0].name;
    spdlog::info("/v1/vision/detection uses the detector {}{}", chosen_,
                 detectors.size() == 1 ? ""
                                       : absl::StrCat(", the first of ", QuotedNames(detectors),
                                                      "; default_detector can name another"));
    return chosen_;
  }
  // One that lacks a setting says so when it gets the photo.
  detectors = FindDetectors(table, true);
  if (detectors.empty())
    return absl::NotFoundError(
        "no detector is served; load an SSD or an Ultralytics export, or set a model's photo "
        "setting decoder");
  return detectors[0].name;
}

}  // namespace inferry
