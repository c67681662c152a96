#ifndef INFERRY_SERVER_REPOSITORY_SERVED_MODEL_H_
#define INFERRY_SERVER_REPOSITORY_SERVED_MODEL_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/signature.h"
#include "scheduler/supervisor/hosted_model.h"
#include "server/metrics/metrics.h"
#include "server/repository/catalog.h"
#include "server/vision/vision_config.h"

namespace inferry {

// An input or an output as clients see it, which a Triton config may narrow or reshape.
struct ServedPort {
  // A shape that fits `shape` as the model takes it, and the reverse. Any other stays as it is.
  Shape ToModel(const Shape& given) const;
  Shape FromModel(const Shape& computed) const;

  size_t index;  // In the signature.
  std::string name;
  DType dtype;
  Shape shape;                    // With the batch axis.
  std::optional<Shape> reshaped;  // Likewise. Its open axes are those of `shape`, in order.
  std::vector<std::string> labels;
};

// A version of a model that takes requests. The scheduler keeps it loaded while this lives.
struct ServedModel {
  // Checks the config against the model's own tensors, and reads the label files.
  absl::Status ArrangePorts();
  // After that. Whatever keeps the model from taking photos is in the recipe.
  void PrepareForPhotos();

  const Signature& signature() const { return hosted->signature; }
  // As Triton means it: 0 for a model with no batch axis.
  int64_t max_batch_size() const { return signature().batched ? hosted->queue.max_batch_items : 0; }
  // Also where the config has one and the engine runs each request as a whole.
  bool has_batch_axis() const {
    return signature().batched || settings.triton.values.max_batch_size() > 0;
  }

  ModelSettings settings;
  int64_t version = 1;
  std::string sha256;  // Of the model's file, or of the digests of that and of its external data.
  const HostedModel* hosted = nullptr;
  std::shared_ptr<ModelMetrics> metrics;
  std::vector<ServedPort> inputs;
  std::vector<ServedPort> outputs;
  VisionConfig photo;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_REPOSITORY_SERVED_MODEL_H_
