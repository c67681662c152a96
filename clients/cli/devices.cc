#include <iostream>
#include <vector>

#include "absl/strings/str_format.h"
#include "clients/cli/commands.h"
#include "clients/cli/json.h"
#include "clients/cli/local.h"
#include "engine/core/status_macros.h"

namespace inferry {

absl::Status Devices(bool json) {
  ASSIGN_OR_RETURN(const std::vector<DeviceSpec> devices, ListLocalDevices({}));
  Json list = Json::array();
  for (const DeviceSpec& device : devices) {
    const DeviceInfo& info = device.info;
    list.push_back({{"number", device.number},
                    {"label", device.label},
                    {"name", info.name},
                    {"driver", info.driver},
                    {"type", info.is_cpu ? "cpu" : "gpu"},
                    {"compute_units", info.compute_units},
                    {"float_lanes", info.native_float_lanes},
                    {"memory_bytes", info.memory_bytes},
                    {"shares_host_memory", info.shares_host_memory}});
    if (json) continue;
    std::cout << absl::StrFormat(
        "%d  %s\n   %s, %d compute units, %d floats a vector, %d MiB%s; %s\n", device.number,
        info.name, info.is_cpu ? "CPU" : "GPU", info.compute_units, info.native_float_lanes,
        info.memory_bytes >> 20, info.shares_host_memory ? " shared with the host" : "",
        info.driver);
  }
  if (json) PrintJson({{"devices", list}});
  return absl::OkStatus();
}

}  // namespace inferry
