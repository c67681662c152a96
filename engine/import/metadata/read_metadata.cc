#include "engine/import/metadata/read_metadata.h"

#include "engine/base/file.h"
#include "engine/import/metadata/sources.h"

namespace inferry {

FileMetadata ReadFileMetadata(absl::Span<const std::byte> file) {
  FileMetadata metadata;
  const bool is_tflite = absl::ClippedSubstr(AsChars(file), 4, 4) == "TFL3";
  metadata.trouble =
      std::string((is_tflite ? ReadTfliteMetadata : ReadOnnxMetadata)(file, metadata).message());
  return metadata;
}

}  // namespace inferry
