#ifndef INFERRY_SERVER_MODEL_SERVED_MODEL_H_
#define INFERRY_SERVER_MODEL_SERVED_MODEL_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/signature.h"
#include "scheduler/supervisor/hosted_model.h"
#include "server/metrics/metrics.h"
#include "server/model/model_settings.h"
#include "server/model/ports.h"
#include "server/servable/device_model.h"
#include "server/vision/vision_config.h"

namespace inferry {

// A version of a model that takes requests. The scheduler keeps it loaded while this lives.
struct ServedModel {
  // Sets `ports` and `vision` from `settings` and `hosted`. A model that cannot take images is no
  // error; `vision` then says why.
  absl::Status Configure();

  // `front` if there is one. Otherwise the first of `pipelines` whose signature fits the request's
  // types, or else `device`.
  const Servable& ServableFor(const InferRequest& request) const;

  // Null unless it is an ensemble, which has no `hosted`, `device` or signature.
  const EnsembleGraph* ensemble() const {
    return settings.triton.ensemble ? &*settings.triton.ensemble : nullptr;
  }
  const Signature& signature() const { return hosted->signature; }
  // As Triton means it: 0 for a model with no batch axis.
  int64_t max_batch_size() const {
    if (ensemble() != nullptr) return settings.triton.values.max_batch_size();
    return front == nullptr && signature().batched ? hosted->queue.max_batch_items : 0;
  }

  ModelSettings settings;
  int64_t version = 1;
  std::string sha256;  // Of the model's file, or of the digests of that and of its external data.
  const HostedModel* hosted = nullptr;
  std::shared_ptr<ModelMetrics> metrics;
  Ports ports;
  VisionConfig vision;
  std::unique_ptr<DeviceModel> device;
  std::vector<std::unique_ptr<Servable>> pipelines;  // One for each host stage that applies.
  std::unique_ptr<Servable> front;  // Takes all requests, if clients do not see the file's tensors.
};

}  // namespace inferry

#endif  // INFERRY_SERVER_MODEL_SERVED_MODEL_H_
