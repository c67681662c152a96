#include "engine/base/model_format.h"

#include "absl/strings/match.h"
#include "engine/base/encoder_recipe.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"

namespace inferry {

absl::StatusOr<ModelFormat> DetectModelFormat(absl::Span<const std::byte> file) {
  const absl::string_view text = AsChars(file);
  if (text.empty()) return InvalidArgument("the file is empty");
  const absl::string_view identifier = absl::ClippedSubstr(text, 4, 4);
  if (identifier == "TFL3") return ModelFormat::kTflite;
  if (identifier == "ORTM")
    return InvalidArgument(
        "the file is in ONNX Runtime's own format; use the .onnx file that it was made from");
  // ONNX has no magic number, but writers put the first field, a version, first.
  if (absl::StartsWith(text, "\x08")) return ModelFormat::kOnnx;
  if (absl::StartsWith(text, kEncoderRecipeStart)) return ModelFormat::kEncoderRecipe;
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

}  // namespace inferry
