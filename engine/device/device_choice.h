#ifndef INFERRY_ENGINE_DEVICE_DEVICE_CHOICE_H_
#define INFERRY_ENGINE_DEVICE_DEVICE_CHOICE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/device/device_info.h"

namespace inferry {

// Which devices a user's words name, and which are used when none is named. Results are places in
// the list that was given, in its order.

struct ListedDevice {
  int number = 0;
  std::string label;
  DeviceInfo info;
};

// With the label that responses, metrics and logs have, such as "gpu1".
ListedDevice ListAs(int number, const DeviceInfo& info);

// Whether a device is used without being named.
struct DeviceStanding {
  bool is_default = true;
  bool is_twin = false;  // A better driver offers the same hardware.
  std::string remark;  // Why it is not used, or a warning if it is. Goes on from the device's name.
};

std::vector<DeviceStanding> StandingsOf(absl::Span<const ListedDevice> devices);

// The devices that a selector names: by number, label, "cpu" or "gpu", or part of the name in any
// case. A software rasteriser is of neither kind. Each selector must name some; none names all.
absl::StatusOr<std::vector<int>> FindNamedDevices(absl::Span<const ListedDevice> devices,
                                                  absl::Span<const std::string> selectors);

// The `required` devices, and the `named` ones or else the default ones. "cpu" and "gpu" leave out
// twins. The result is not empty.
absl::StatusOr<std::vector<int>> FindDevicesToUse(absl::Span<const ListedDevice> devices,
                                                  absl::Span<const std::string> named,
                                                  absl::Span<const std::string> required = {});

}  // namespace inferry

#endif  // INFERRY_ENGINE_DEVICE_DEVICE_CHOICE_H_
