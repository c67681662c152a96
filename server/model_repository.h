#ifndef INFERRY_SERVER_MODEL_REPOSITORY_H_
#define INFERRY_SERVER_MODEL_REPOSITORY_H_

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "scheduler/scheduler.h"
#include "server/config.h"
#include "server/metrics.h"

namespace inferry {

// A model file has one version.
inline constexpr char kModelVersion[] = "1";

struct ServedModel {
  const ModelSettings* settings;
  const HostedModel* hosted;

  const Signature& signature() const { return hosted->signature; }
  // As Triton means it: 0 for a model with no batch axis.
  int64_t max_batch_size() const { return signature().batched ? hosted->queue.max_batch_items : 0; }
};

// The models that the daemon was asked to serve, and how each has fared. Thread-safe.
class ModelRepository {
 public:
  // `metrics` must outlive the repository.
  ModelRepository(std::vector<ModelSettings> models, Metrics& metrics);

  // Loads the models in turn; a broken one is logged and keeps no other from loading. Fails if none
  // loads, with CANCELLED if that is because the scheduler has stopped.
  absl::Status LoadAll(Scheduler& scheduler);
  bool finished_loading() const { return finished_loading_; }

  // NOT_FOUND for an unknown name or version; UNAVAILABLE, with the reason, if it is not loaded.
  absl::StatusOr<ServedModel> Find(absl::string_view name, absl::string_view version) const;
  std::vector<ServedModel> Loaded() const;

  Metrics& metrics() const { return metrics_; }

 private:
  absl::StatusOr<const HostedModel*> Load(const ModelSettings& model, Scheduler& scheduler);

  const std::vector<ModelSettings> models_;
  Metrics& metrics_;
  mutable std::mutex mutex_;
  std::vector<absl::StatusOr<const HostedModel*>> states_;  // Guarded by mutex_.
  std::atomic<bool> finished_loading_ = false;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_MODEL_REPOSITORY_H_
