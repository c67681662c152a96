#ifndef INFERRY_SERVER_CONFIG_H_
#define INFERRY_SERVER_CONFIG_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "protos/config.pb.h"
#include "scheduler/batch_queue.h"
#include "scheduler/worker_options.h"

namespace inferry {

// Errors start with "file:line:column". Relative paths are taken from the file's folder.
absl::StatusOr<config::Config> ParseConfig(absl::string_view text,
                                           const std::filesystem::path& file);

// Checks the range of every value.
absl::Status CheckConfig(const config::Config& config);

int GrpcBufferMb(const config::Config& config);
TimeLimits TimeLimitsOf(const config::Config& config);

struct ModelSettings {
  std::string name;
  std::filesystem::path path;
  bool allow_batching = true;
  QueueOptions queue;
  std::vector<std::string> devices;
};

// The models to serve, with folders expanded and defaults filled in. A file need not exist yet.
absl::StatusOr<std::vector<ModelSettings>> ListModels(const config::Config& config);

}  // namespace inferry

#endif  // INFERRY_SERVER_CONFIG_H_
