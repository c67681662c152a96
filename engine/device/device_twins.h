#ifndef INFERRY_ENGINE_DEVICE_DEVICE_TWINS_H_
#define INFERRY_ENGINE_DEVICE_DEVICE_TWINS_H_

#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "engine/device/device_info.h"

namespace inferry {

// For each device, the index of the same hardware under a better driver, if any. Software
// rasterisers are ignored.
std::vector<std::optional<int>> FindTwins(absl::Span<const DeviceInfo> devices);

}  // namespace inferry

#endif  // INFERRY_ENGINE_DEVICE_DEVICE_TWINS_H_
