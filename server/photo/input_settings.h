#ifndef INFERRY_SERVER_PHOTO_INPUT_SETTINGS_H_
#define INFERRY_SERVER_PHOTO_INPUT_SETTINGS_H_

#include "absl/status/statusor.h"
#include "engine/core/model_notes.h"
#include "engine/core/signature.h"
#include "protos/config.pb.h"
#include "server/photo/decoder.h"
#include "server/photo/missing_settings.h"
#include "server/photo/photo_input.h"

namespace inferry {

// Takes each setting from `settings`, else from `notes`, else from the decoder's `defaults`. Those
// that are missing join `missing`, and the error then names all of that.
absl::StatusOr<PhotoInput> ResolvePhotoInput(const Signature& signature, const ModelNotes& notes,
                                             const config::Photo& settings, const Decoder& defaults,
                                             MissingSettings& missing);

}  // namespace inferry

#endif  // INFERRY_SERVER_PHOTO_INPUT_SETTINGS_H_
