#ifndef INFERRY_ENGINE_DEVICE_DEVICE_CHOICE_H_
#define INFERRY_ENGINE_DEVICE_DEVICE_CHOICE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/device/device_info.h"

namespace inferry {

// Device selection, by a user's selectors or by default. Results are indices into the given list,
// in its order.

struct ListedDevice {
  int number = 0;
  std::string label;
  DeviceInfo info;
};

// Adds the label used in responses, metrics and logs, such as "gpu1".
ListedDevice ListAs(int number, const DeviceInfo& info);

// Whether a device is used by default.
struct DeviceStanding {
  bool is_default = true;
  bool is_twin = false;  // A better driver offers the same hardware.
  std::string remark;    // Why it is unused, or a warning. Printed after its name.
};

std::vector<DeviceStanding> StandingsOf(absl::Span<const ListedDevice> devices);

// The devices that match a selector: a number, a label, "cpu", "gpu", or part of the name in any
// case. A software rasteriser is neither "cpu" nor "gpu". Each selector must match a device. An
// empty list selects all.
absl::StatusOr<std::vector<int>> FindNamedDevices(absl::Span<const ListedDevice> devices,
                                                  absl::Span<const std::string> selectors);

// The `required` devices, and the `named` ones or else the default ones. "cpu" and "gpu" leave out
// twins. The result is not empty.
absl::StatusOr<std::vector<int>> FindDevicesToUse(absl::Span<const ListedDevice> devices,
                                                  absl::Span<const std::string> named,
                                                  absl::Span<const std::string> required = {});

}  // namespace inferry

#endif  // INFERRY_ENGINE_DEVICE_DEVICE_CHOICE_H_
