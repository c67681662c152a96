#ifndef INFERRY_ENGINE_DEVICE_DEVICE_TWINS_H_
#define INFERRY_ENGINE_DEVICE_DEVICE_TWINS_H_

#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "engine/device/device_info.h"

namespace inferry {

// For each device, the place of the one to use instead, if a better driver offers its hardware too.
// Software rasterisers take no part.
std::vector<std::optional<int>> FindTwins(absl::Span<const DeviceInfo> devices);

}  // namespace inferry

#endif  // INFERRY_ENGINE_DEVICE_DEVICE_TWINS_H_
