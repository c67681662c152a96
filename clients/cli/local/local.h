#ifndef INFERRY_CLIENTS_CLI_LOCAL_LOCAL_H_
#define INFERRY_CLIENTS_CLI_LOCAL_LOCAL_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "clients/cli/io/commands.h"
#include "engine/opencl/device.h"
#include "engine/session/model.h"
#include "scheduler/devices/discovery.h"

namespace inferry {

// Helpers for the commands that run on this machine.

// The batch that --shape describes, or else one item with sample sizes for dynamic dimensions.
absl::StatusOr<BatchShape> ChooseBatch(const Model& model, absl::Span<const std::string> shapes);

absl::StatusOr<WorkerOptions> LocalWorkerOptions(const LocalOptions& options);
absl::StatusOr<std::vector<DeviceSpec>> ListLocalDevices(const LocalOptions& options);

// Leaves a device open if its driver is stuck in a build.
struct CloseUnlessStuck {
  void operator()(Device* device) const;
};
using LocalDevice = std::unique_ptr<Device, CloseUnlessStuck>;
// Whether a device was left open that way. The process must then exit without running destructors.
bool LocalDriverIsStuck();

// Loads the device's driver, and no other, into this process. Call it once.
absl::StatusOr<LocalDevice> OpenLocalDevice(const LocalOptions& options);

// To standard error.
void PrintWarnings(absl::Span<const std::string> warnings);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_LOCAL_LOCAL_H_
