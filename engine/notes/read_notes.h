#ifndef INFERRY_ENGINE_NOTES_READ_NOTES_H_
#define INFERRY_ENGINE_NOTES_READ_NOTES_H_

#include <cstddef>

#include "absl/types/span.h"
#include "engine/core/model_notes.h"

namespace inferry {

// For a TFLite or ONNX file, which is not trusted. Damaged notes do not keep a model from running,
// so they are named in the result and are no error.
ModelNotes ReadModelNotes(absl::Span<const std::byte> file);

}  // namespace inferry

#endif  // INFERRY_ENGINE_NOTES_READ_NOTES_H_
