#include "engine/import/import.h"

#include "absl/strings/match.h"
#include "engine/core/file.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "engine/import/onnx_file.h"
#include "engine/import/onnx_import.h"
#include "engine/import/tflite_import.h"

namespace inferry {
namespace {

bool HasIdentifier(absl::string_view text, absl::string_view identifier) {
  return text.size() >= 8 && text.substr(4, 4) == identifier;
}

// ONNX has no magic number, but writers put the first field, a version, first.
bool IsOnnx(absl::string_view text) {
  return absl::StartsWith(text, "\x08") && !HasIdentifier(text, "TFL3");
}

}  // namespace

absl::StatusOr<Graph> ImportModel(absl::Span<const std::byte> file,
                                  const ExternalFiles& external_files) {
  const absl::string_view text = AsChars(file);
  if (text.empty()) return InvalidArgument("the file is empty");
  if (HasIdentifier(text, "TFL3")) return ImportTflite(file);
  if (HasIdentifier(text, "ORTM"))
    return InvalidArgument(
        "the file is in ONNX Runtime's own format; use the .onnx file that it was made from");
  if (IsOnnx(text)) return ImportOnnx(file, external_files);
  if (absl::StartsWith(text, "version https://git-lfs")) {
    return InvalidArgument("the file is a Git LFS pointer; get the model with `git lfs pull`");
  }
  if (absl::StartsWith(text, "PK\x03\x04") || absl::StartsWith(text, "\x1f\x8b")) {
    return InvalidArgument(
        "the file is an archive or a checkpoint; name a .tflite or .onnx file from inside it, or "
        "export one");
  }
  return InvalidArgument("the file is not a TFLite or ONNX model: it starts with ",
                         Quoted(text.substr(0, 8)));
}

std::vector<std::string> ListExternalFiles(absl::Span<const std::byte> file) {
  return IsOnnx(AsChars(file)) ? ListOnnxExternalFiles(file) : std::vector<std::string>();
}

}  // namespace inferry
