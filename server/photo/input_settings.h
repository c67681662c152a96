#ifndef INFERRY_SERVER_PHOTO_INPUT_SETTINGS_H_
#define INFERRY_SERVER_PHOTO_INPUT_SETTINGS_H_

#include "absl/status/statusor.h"
#include "engine/core/model_notes.h"
#include "engine/core/signature.h"
#include "protos/config.pb.h"
#include "server/photo/decoder.h"
#include "server/photo/photo_input.h"

namespace inferry {

// Takes each setting from `settings`, else from `notes`, else from the decoder's `defaults`. The
// error names all that are missing.
absl::StatusOr<PhotoInput> ResolvePhotoInput(const Signature& signature, const ModelNotes& notes,
                                             const config::Photo& settings,
                                             const Decoder& defaults);

}  // namespace inferry

#endif  // INFERRY_SERVER_PHOTO_INPUT_SETTINGS_H_
