#include "engine/notes/read_notes.h"

#include "engine/core/file.h"
#include "engine/notes/sources.h"

namespace inferry {

ModelNotes ReadModelNotes(absl::Span<const std::byte> file) {
  ModelNotes notes;
  const bool is_tflite = absl::ClippedSubstr(AsChars(file), 4, 4) == "TFL3";
  notes.trouble = std::string((is_tflite ? ReadTfliteNotes : ReadOnnxNotes)(file, notes).message());
  return notes;
}

}  // namespace inferry
