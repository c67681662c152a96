#ifndef INFERRY_ENGINE_BASE_MODEL_FOLDER_H_
#define INFERRY_ENGINE_BASE_MODEL_FOLDER_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "engine/base/file.h"

namespace inferry {

// Opens a model's external weights file. With symlinks resolved, it must be under the model's
// folder or, if the model is a symlink (as in a download cache), under its target's folder.
absl::StatusOr<UniqueFd> OpenBesideModel(const std::filesystem::path& model,
                                         const std::string& name);

}  // namespace inferry

#endif  // INFERRY_ENGINE_BASE_MODEL_FOLDER_H_
