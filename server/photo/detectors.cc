#include "server/photo/detectors.h"

#include "engine/core/status_macros.h"
#include "engine/core/text.h"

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
    const PhotoRecipe& recipe = row.serving.rbegin()->second->photo;
    if (recipe.decoder != nullptr && recipe.decoder->is_detector && (all || recipe.status().ok()))
      detectors.push_back({name, recipe.status()});
  }
  return detectors;
}

}  // namespace

std::vector<std::string> ListDetectors(const ModelTable& table) {
  std::vector<std::string> names;
  for (const Detector& detector : FindDetectors(table, false)) names.push_back(detector.name);
  return names;
}

absl::StatusOr<std::string> OnlyDetector(const ModelTable& table) {
  std::vector<Detector> detectors = FindDetectors(table, false);
  if (detectors.size() > 1)
    return absl::FailedPreconditionError(
        absl::StrCat("there are several detectors: ", QuotedNames(detectors),
                     "; set default_detector, or post to /v1/vision/custom/NAME"));
  // One that lacks a setting says so when it gets the photo.
  if (detectors.empty()) detectors = FindDetectors(table, true);
  if (detectors.empty())
    return absl::NotFoundError(
        "no detector is served; load an SSD or an Ultralytics export, or set a model's photo "
        "setting decoder");
  return detectors[0].name;
}

}  // namespace inferry
