#ifndef INFERRY_SERVER_REPOSITORY_TRITON_CONFIG_H_
#define INFERRY_SERVER_REPOSITORY_TRITON_CONFIG_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "protos/model_config.pb.h"
#include "scheduler/policy/batch_queue.h"

namespace inferry {

// A model's settings in Triton's terms.
struct TritonConfig {
  // Both give UNIMPLEMENTED for a kind of model that only Triton runs.
  static absl::StatusOr<TritonConfig> FromFile(const std::filesystem::path& file);
  static absl::StatusOr<TritonConfig> FromJson(const std::string& json);

  // Puts what it says of batches and the queue in place of the daemon's own settings.
  void Apply(bool& allow_batching, QueueOptions& queue) const;

  inference::ModelConfig values;
  std::vector<std::string> ignored;  // The keys that have no effect here.
  bool is_given = false;             // The model has such a config.
};

// UNIMPLEMENTED if this is how Triton names a file of a kind that Inferry does not run.
absl::Status CheckFileKind(const std::filesystem::path& file);

}  // namespace inferry

#endif  // INFERRY_SERVER_REPOSITORY_TRITON_CONFIG_H_
