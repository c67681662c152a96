#ifndef INFERRY_ENGINE_IMPORT_ENCODER_IMPORT_H_
#define INFERRY_ENGINE_IMPORT_ENCODER_IMPORT_H_

#include <string>
#include <vector>

#include "engine/import/import.h"

namespace inferry {

// See engine/base/encoder_recipe.h. The graph has one output, of shape [rows, features].
absl::StatusOr<Graph> ImportEncoder(absl::Span<const std::byte> recipe,
                                    const ExternalFiles& external_files);

std::vector<std::string> ListEncoderFiles(absl::Span<const std::byte> recipe);

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_ENCODER_IMPORT_H_
