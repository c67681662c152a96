#ifndef INFERRY_SCHEDULER_DEVICES_DISCOVERY_H_
#define INFERRY_SCHEDULER_DEVICES_DISCOVERY_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/device/device_choice.h"
#include "engine/device/device_info.h"
#include "protos/worker.pb.h"
#include "scheduler/devices/worker_options.h"

namespace inferry {

// Identifies a device well enough for a worker to open it.
struct DeviceSpec {
  int number = 0;     // As `inferry devices` prints it.
  std::string label;  // In responses, metrics and logs: "gpu1", or "cpu0.1" for part of a CPU.
  DeviceInfo info;
  std::string icd;         // The driver's ICD file.
  int index = 0;           // Index among that driver's devices.
  std::vector<int> cores;  // Empty means all.
};

// Queries each installed driver in its own process, since drivers can crash or clash. If there is
// no device, the error says what to install. Each failed driver is logged, and added to `skipped`
// if that is not null. Returns CANCELLED once `cancel_fd` is readable.
absl::StatusOr<std::vector<DeviceSpec>> DiscoverDevices(const WorkerOptions& options,
                                                        std::vector<std::string>* skipped = nullptr,
                                                        int cancel_fd = -1);

std::vector<DeviceStanding> StandingsOf(const std::vector<DeviceSpec>& devices);

// Applies FindNamedDevices to `devices`.
absl::StatusOr<std::vector<DeviceSpec>> SelectDevices(const std::vector<DeviceSpec>& devices,
                                                      absl::Span<const std::string> selectors);

// Applies FindDevicesToUse. Warns if the default falls back to a software rasteriser.
absl::StatusOr<std::vector<DeviceSpec>> ChooseDevices(const std::vector<DeviceSpec>& devices,
                                                      absl::Span<const std::string> named,
                                                      absl::Span<const std::string> required);

// A driver may list a device that it then cannot open.
absl::Status CheckOpens(const DeviceSpec& device, const WorkerOptions& options, int cancel_fd = -1);

// Splits each CPU device, except software rasterisers, into `parts` devices that divide `cores`.
absl::StatusOr<std::vector<DeviceSpec>> SplitCpus(const std::vector<DeviceSpec>& devices, int parts,
                                                  const std::vector<int>& cores);

// The cores that this process may use.
std::vector<int> UsableCores();

worker::Command OpenCommand(const DeviceSpec& device, const WorkerOptions& options);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_DEVICES_DISCOVERY_H_
