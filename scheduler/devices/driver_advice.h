#ifndef INFERRY_SCHEDULER_DEVICES_DRIVER_ADVICE_H_
#define INFERRY_SCHEDULER_DEVICES_DRIVER_ADVICE_H_

#include <filesystem>
#include <string>
#include <vector>

#include "scheduler/devices/discovery.h"

namespace inferry {

struct DriverAdvice {
  std::string text;
  bool is_opt_in = false;  // The GPU is unused by default, so no warning is due.
};

// Returns advice for each GPU that Linux sees but `devices` lacks. Reads dev/ and sys/ in `root`.
std::vector<DriverAdvice> AdviseOnUnusedGpus(const std::vector<DeviceSpec>& devices,
                                             const std::filesystem::path& root = "/");

// Calls DiscoverDevices and logs that advice.
absl::StatusOr<std::vector<DeviceSpec>> DiscoverDevicesAndAdvise(
    const WorkerOptions& options, std::vector<std::string>* skipped = nullptr, int cancel_fd = -1);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_DEVICES_DRIVER_ADVICE_H_
