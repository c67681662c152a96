#ifndef INFERRY_SERVER_VISION_VISION_CONFIG_H_
#define INFERRY_SERVER_VISION_VISION_CONFIG_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/file_metadata.h"
#include "engine/tensor/signature.h"
#include "protos/config.pb.h"
#include "server/vision/postprocess/postprocessor.h"
#include "server/vision/preprocess/image_input.h"

namespace inferry {

// A model's image preprocessing and postprocessing. An error in either is
// FAILED_PRECONDITION, and says what the user must set.
struct VisionConfig {
  // `settings` override `metadata`. So do `labels`, unless they are empty.
  static VisionConfig Make(const Signature& signature, const FileMetadata& metadata,
                           const config::Photo& settings, std::vector<std::string> labels);

  // Runs a CTC model on an empty image to find its blank class. The runner's tensors must stay
  // valid until its next call.
  using Runner = std::function<absl::StatusOr<std::vector<Tensor>>(const Tensor& input)>;
  void Probe(const Runner& run);

  // OK if an image can be both preprocessed and postprocessed.
  absl::Status status() const { return input.ok() ? decoding : input.status(); }

  // Postprocesses the model's raw outputs. `decoder` must not be null.
  absl::StatusOr<Predictions> Decode(std::vector<Tensor> outputs, const ImageTransform& transform,
                                     const PostprocessOptions& chosen) const;

  absl::StatusOr<ImageInput> input = absl::FailedPreconditionError("it is not loaded");
  const Postprocessor* decoder = nullptr;
  absl::Status decoding;
  PostprocessOptions options;
  FileMetadata metadata;  // Without the labels.
  std::vector<std::string> labels;
  bool is_meant = false;  // The model is meant for images, so errors are worth a warning.

 private:
  ModelOutputs Read(std::vector<Tensor> outputs, const ImageTransform& transform,
                    const PostprocessOptions& chosen) const;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_VISION_CONFIG_H_
