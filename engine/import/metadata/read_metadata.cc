#include "engine/import/metadata/read_metadata.h"

#include "absl/strings/match.h"
#include "engine/base/encoder_recipe.h"
#include "engine/base/file.h"
#include "engine/import/metadata/sources.h"

namespace inferry {

FileMetadata ReadFileMetadata(absl::Span<const std::byte> file) {
  FileMetadata metadata;
  if (absl::StartsWith(AsChars(file), kEncoderRecipeStart)) return metadata;
  const bool is_tflite = absl::ClippedSubstr(AsChars(file), 4, 4) == "TFL3";
  metadata.trouble =
      std::string((is_tflite ? ReadTfliteMetadata : ReadOnnxMetadata)(file, metadata).message());
  return metadata;
}

}  // namespace inferry
