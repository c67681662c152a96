#ifndef INFERRY_ENGINE_BASE_MODEL_FORMAT_H_
#define INFERRY_ENGINE_BASE_MODEL_FORMAT_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace inferry {

enum class ModelFormat { kTflite, kOnnx, kEncoderRecipe };

// Goes by the file's first bytes. An error says what the file is instead.
absl::StatusOr<ModelFormat> DetectModelFormat(absl::Span<const std::byte> file);

}  // namespace inferry

#endif  // INFERRY_ENGINE_BASE_MODEL_FORMAT_H_
