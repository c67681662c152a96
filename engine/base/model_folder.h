#ifndef INFERRY_ENGINE_BASE_MODEL_FOLDER_H_
#define INFERRY_ENGINE_BASE_MODEL_FOLDER_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "engine/base/file.h"

namespace inferry {

// Opens a file that the model at `model` names for its weights. It must lie in or under the model's
// folder once links are followed, or in that of the file that the model's own link leads to, as in
// a download cache.
absl::StatusOr<UniqueFd> OpenBesideModel(const std::filesystem::path& model,
                                         const std::string& name);

}  // namespace inferry

#endif  // INFERRY_ENGINE_BASE_MODEL_FOLDER_H_
