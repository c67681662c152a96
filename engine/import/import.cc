#include "engine/import/import.h"

#include "engine/base/model_format.h"
#include "engine/base/status_macros.h"
#include "engine/import/any_rank.h"
#include "engine/import/encoder/import.h"
#include "engine/import/onnx/file.h"
#include "engine/import/onnx/import.h"
#include "engine/import/tflite/import.h"

namespace inferry {

absl::StatusOr<Graph> ImportModel(absl::Span<const std::byte> file,
                                  const ExternalFiles& external_files,
                                  const std::string& signature) {
  ASSIGN_OR_RETURN(const ModelFormat format, DetectModelFormat(file));
  if (format != ModelFormat::kTflite && !signature.empty())
    return InvalidArgument("a signature is named, and only TFLite files have them");
  if (format == ModelFormat::kEncoderRecipe) return ImportEncoder(file, external_files);
  return ImportForAnyRank([&](AssumedRank& rank) {
    return format == ModelFormat::kTflite ? ImportTflite(file, signature, rank)
                                          : ImportOnnx(file, external_files, rank);
  });
}

std::vector<std::string> ListExternalFiles(absl::Span<const std::byte> file) {
  const ModelFormat format = DetectModelFormat(file).value_or(ModelFormat::kTflite);
  if (format == ModelFormat::kEncoderRecipe) return ListEncoderFiles(file);
  return format == ModelFormat::kOnnx ? ListOnnxExternalFiles(file) : std::vector<std::string>();
}

}  // namespace inferry
