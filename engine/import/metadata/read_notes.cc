#include "engine/import/metadata/read_notes.h"

#include "engine/base/file.h"
#include "engine/import/metadata/sources.h"

namespace inferry {

FileMetadata ReadFileMetadata(absl::Span<const std::byte> file) {
  FileMetadata notes;
  const bool is_tflite = absl::ClippedSubstr(AsChars(file), 4, 4) == "TFL3";
  notes.trouble =
      std::string((is_tflite ? ReadTfliteMetadata : ReadOnnxMetadata)(file, notes).message());
  return notes;
}

}  // namespace inferry
