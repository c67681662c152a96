#ifndef INFERRY_SCHEDULER_DEVICES_DRIVER_ADVICE_H_
#define INFERRY_SCHEDULER_DEVICES_DRIVER_ADVICE_H_

#include <filesystem>
#include <string>
#include <vector>

#include "scheduler/devices/discovery.h"

namespace inferry {

struct DriverAdvice {
  std::string text;
  bool is_opt_in = false;  // Such a GPU is not missed.
};

// What to do about each GPU that the kernel has and `devices` lacks. It reads dev/ and sys/ under
// `root`.
std::vector<DriverAdvice> AdviseOnUnusedGpus(const std::vector<DeviceSpec>& devices,
                                             const std::filesystem::path& root = "/");

// DiscoverDevices, with that advice in the log.
absl::StatusOr<std::vector<DeviceSpec>> DiscoverDevicesAndAdvise(
    const WorkerOptions& options, std::vector<std::string>* skipped = nullptr, int cancel_fd = -1);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_DEVICES_DRIVER_ADVICE_H_
