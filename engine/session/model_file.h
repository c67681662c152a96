#ifndef INFERRY_ENGINE_SESSION_MODEL_FILE_H_
#define INFERRY_ENGINE_SESSION_MODEL_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "engine/session/model.h"

namespace inferry {

// Loads the model at `path`. Its external data comes from the files beside it, whatever `options`
// says.
absl::StatusOr<Model> LoadModelFile(const std::string& path, ModelOptions options = {});

}  // namespace inferry

#endif  // INFERRY_ENGINE_SESSION_MODEL_FILE_H_
