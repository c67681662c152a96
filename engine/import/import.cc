#include "engine/import/import.h"

#include "absl/strings/match.h"
#include "engine/core/file.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "engine/import/tflite_import.h"

namespace inferry {

absl::StatusOr<Graph> ImportModel(absl::Span<const std::byte> file, int64_t rows) {
  const absl::string_view text = AsChars(file);
  if (text.empty()) return InvalidArgument("the file is empty");
  if (text.size() >= 8 && text.substr(4, 4) == "TFL3") return ImportTflite(file, rows);
  if (absl::StartsWith(text, "version https://git-lfs")) {
    return InvalidArgument("the file is a Git LFS pointer; get the model with `git lfs pull`");
  }
  if (absl::StartsWith(text, "PK\x03\x04") || absl::StartsWith(text, "\x1f\x8b")) {
    return InvalidArgument("the file is an archive; unpack it and name the .tflite file inside");
  }
  return InvalidArgument("the file is not a TFLite model: it starts with ",
                         Quoted(text.substr(0, 8)), " and lacks the identifier \"TFL3\"");
}

}  // namespace inferry
