#ifndef INFERRY_CLIENTS_CLI_LOCAL_H_
#define INFERRY_CLIENTS_CLI_LOCAL_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "clients/cli/commands.h"
#include "engine/opencl/device.h"
#include "engine/session/model.h"
#include "scheduler/discovery.h"

namespace inferry {

// What the commands that work on this machine share.

// The batch that --shape describes, or without it one item, with sample sizes for open axes.
absl::StatusOr<BatchShape> ChooseBatch(const Model& model, absl::Span<const std::string> shapes);

absl::StatusOr<std::vector<DeviceSpec>> ListLocalDevices(const LocalOptions& options);

// Loads the device's driver, and no other, into this process. Call it once.
absl::StatusOr<std::unique_ptr<Device>> OpenLocalDevice(const LocalOptions& options);

}  // namespace inferry

#endif  // INFERRY_CLIENTS_CLI_LOCAL_H_
