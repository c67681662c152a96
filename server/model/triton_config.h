#ifndef INFERRY_SERVER_MODEL_TRITON_CONFIG_H_
#define INFERRY_SERVER_MODEL_TRITON_CONFIG_H_

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "protos/model_config.pb.h"
#include "scheduler/policy/batch_queue.h"
#include "server/model/ensemble_graph.h"
#include "server/servable/servable.h"

namespace inferry {

// A model's settings in Triton's terms.
struct TritonConfig {
  // Both return UNIMPLEMENTED for a kind of model that only Triton runs.
  static absl::StatusOr<TritonConfig> FromFile(const std::filesystem::path& file);
  static absl::StatusOr<TritonConfig> FromJson(const std::string& json);

  // Overrides the daemon's settings for batches and the queue.
  void Apply(bool& allow_batching, QueueOptions& queue) const;
  // Applies the config's priority levels and timeout policy to a request.
  void Apply(InferRequest& request) const;

  inference::ModelConfig values;
  std::vector<std::string> ignored;  // The keys that have no effect here.
  std::optional<EnsembleGraph> ensemble;
  bool is_given = false;  // The model has such a config.
};

// UNIMPLEMENTED if this is how Triton names a file of a kind that Inferry does not run.
absl::Status CheckFileKind(const std::filesystem::path& file);

}  // namespace inferry

#endif  // INFERRY_SERVER_MODEL_TRITON_CONFIG_H_
