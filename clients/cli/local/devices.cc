#include "clients/cli/local/devices.h"

#include <iostream>
#include <vector>

#include "absl/strings/str_format.h"
#include "clients/cli/io/commands.h"
#include "clients/cli/local/local.h"
#include "engine/base/status_macros.h"

namespace inferry {

Json ToJson(const DeviceSpec& device, const DeviceStanding& standing) {
  const DeviceInfo& info = device.info;
  return {{"number", device.number},
          {"label", device.label},
          {"name", info.name},
          {"driver", info.driver},
          {"type", info.is_cpu ? "cpu" : "gpu"},
          {"compute_units", info.compute_units},
          {"float_lanes", info.native_float_lanes},
          {"memory_bytes", info.memory_bytes},
          {"shares_host_memory", info.shares_host_memory},
          {"used_by_default", standing.is_default},
          {"remark", standing.remark}};
}

absl::Status Devices(bool json) {
  ASSIGN_OR_RETURN(const std::vector<DeviceSpec> devices, ListLocalDevices({}));
  const std::vector<DeviceStanding> standings = StandingsOf(devices);
  Json list = Json::array();
  for (const DeviceSpec& device : devices) {
    const DeviceInfo& info = device.info;
    const DeviceStanding& standing = standings[device.number];
    list.push_back(ToJson(device, standing));
    if (json) continue;
    std::cout << absl::StrFormat(
        "%d  %s\n   %s, %d compute units, %d floats a vector, %d MiB%s; %s\n", device.number,
        info.name, info.is_cpu ? "CPU" : "GPU", info.compute_units, info.native_float_lanes,
        info.memory_bytes >> 20, info.shares_host_memory ? " shared with the host" : "",
        info.driver);
    if (standing.remark.empty()) continue;
    std::cout << "   " << (standing.is_default ? "It " : "Not used unless named: it ")
              << standing.remark << "\n";
  }
  if (json) PrintJson({{"devices", list}});
  return absl::OkStatus();
}

}  // namespace inferry
