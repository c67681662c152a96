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

// All that it takes to give a model a photo and to read its answer. An error in either half is
// FAILED_PRECONDITION, and says what the user must set.
struct VisionConfig {
  // `settings` override `notes`, as `labels` do unless they are empty.
  static VisionConfig Make(const Signature& signature, const FileMetadata& metadata,
                           const config::Photo& settings, std::vector<std::string> labels);

  // Settles what only a run of the model can tell: which class is a CTC model's blank.
  using Runner = std::function<absl::StatusOr<std::vector<Tensor>>(const Tensor& input)>;
  void Probe(const Runner& run);

  // Whether a photo gets a decoded answer.
  absl::Status status() const { return input.ok() ? decoding : input.status(); }

  // `outputs` are as the model gave them. It needs a decoder.
  absl::StatusOr<Predictions> Decode(std::vector<Tensor> outputs, const ImageTransform& transform,
                                     const PostprocessOptions& chosen) const;

  absl::StatusOr<ImageInput> input = absl::FailedPreconditionError("it is not loaded");
  const Postprocessor* decoder = nullptr;
  absl::Status decoding;
  PostprocessOptions options;
  FileMetadata metadata;  // Without the labels.
  std::vector<std::string> labels;
  bool is_meant = false;  // Something says that the model is for photos, so its errors are news.

 private:
  ModelOutputs Read(std::vector<Tensor> outputs, const ImageTransform& transform,
                    const PostprocessOptions& chosen) const;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_VISION_VISION_CONFIG_H_
