#ifndef INFERRY_SERVER_PHOTO_DETECTORS_H_
#define INFERRY_SERVER_PHOTO_DETECTORS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/repository/model_table.h"

namespace inferry {

// The served models that find objects in photos.
std::vector<std::string> ListDetectors(const ModelTable& table);

// The error says why there is none, or names the several.
absl::StatusOr<std::string> OnlyDetector(const ModelTable& table);

}  // namespace inferry

#endif  // INFERRY_SERVER_PHOTO_DETECTORS_H_
