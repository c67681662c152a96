#ifndef INFERRY_SERVER_VISION_INPUT_SETTINGS_H_
#define INFERRY_SERVER_VISION_INPUT_SETTINGS_H_

#include "absl/status/statusor.h"
#include "engine/tensor/file_metadata.h"
#include "engine/tensor/signature.h"
#include "protos/config.pb.h"
#include "server/vision/missing_settings.h"
#include "server/vision/postprocess/postprocessor.h"
#include "server/vision/preprocess/image_input.h"

namespace inferry {

// Takes each setting from `settings`, else from `metadata`, else from the postprocessor's
// `defaults`. Adds any that are missing to `missing`; the error then names all of its entries.
absl::StatusOr<ImageInput> ResolveImageInput(const Signature& signature,
                                             const FileMetadata& metadata,
                                             const config::Photo& settings,
                                             const Postprocessor& defaults,
                                             MissingSettings& missing);

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_INPUT_SETTINGS_H_
