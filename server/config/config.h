#ifndef INFERRY_SERVER_CONFIG_CONFIG_H_
#define INFERRY_SERVER_CONFIG_CONFIG_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/device/kernel_options.h"
#include "protos/config.pb.h"
#include "scheduler/devices/worker_options.h"
#include "scheduler/policy/batch_queue.h"
#include "server/config/client_limits.h"

namespace inferry {

// Errors, also of a value's range, start with "file:line:column". Relative paths are taken from the
// file's folder.
absl::StatusOr<config::Config> ParseConfig(absl::string_view text,
                                           const std::filesystem::path& file);

// The same for a file that holds a model's `photo` keys.
absl::StatusOr<config::Photo> ReadPhotoSettings(const std::filesystem::path& file,
                                                const config::Photo& overriding);

// Checks the range of every value, and that the keys agree with each other.
absl::Status CheckConfig(const config::Config& config);

TimeLimits TimeLimitsOf(const config::Config& config);
ClientLimits GrpcLimitsOf(const config::Config& config);
ClientLimits HttpLimitsOf(const config::Config& config);

// Fills in the keys that the model leaves out from the top of the file.
config::Model WithDefaults(const config::Model& model, const config::Config& config);
KernelOptions KernelOptionsOf(const config::Model& model);
void SetKernelKeys(const KernelOptions& options, config::Config& config);
QueueOptions QueueOptionsOf(const config::Model& model, const config::Config& config);

}  // namespace inferry

#endif  // INFERRY_SERVER_CONFIG_CONFIG_H_
