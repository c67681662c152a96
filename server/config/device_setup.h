#ifndef INFERRY_SERVER_CONFIG_DEVICE_SETUP_H_
#define INFERRY_SERVER_CONFIG_DEVICE_SETUP_H_

#include <vector>

#include "absl/status/statusor.h"
#include "protos/config.pb.h"
#include "scheduler/devices/discovery.h"
#include "scheduler/devices/worker_options.h"

namespace inferry {

// Also makes the cache and scratch folders.
absl::StatusOr<WorkerOptions> MakeWorkerOptions(const config::Config& config);

// The devices that the settings ask for. The required ones have been opened once. It sets
// variables for the workers, so call it while the process has one thread. CANCELLED once
// `cancel_fd` is readable.
absl::StatusOr<std::vector<DeviceSpec>> SetUpDevices(const config::Config& config,
                                                     const WorkerOptions& options,
                                                     int cancel_fd = -1);

}  // namespace inferry

#endif  // INFERRY_SERVER_CONFIG_DEVICE_SETUP_H_
