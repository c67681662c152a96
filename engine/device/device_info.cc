#include "engine/device/device_info.h"

#include <cstdlib>

#include "absl/strings/match.h"

namespace inferry {

bool ShadowsHostMemory(const DeviceInfo& info) { return absl::StrContains(info.name, "Mali"); }

bool MapsTransfers(TransferMode mode, const DeviceInfo& info) {
  if (mode != TransferMode::kAuto) return mode == TransferMode::kMap;
  return info.shares_host_memory && !ShadowsHostMemory(info);
}

std::filesystem::path DefaultCacheDirectory() {
  const auto variable = [](const char* name) -> std::filesystem::path {
    const char* value = std::getenv(name);
    return value == nullptr ? "" : value;
  };
  if (auto path = variable("CACHE_DIRECTORY"); !path.empty()) return path;
  if (auto path = variable("XDG_CACHE_HOME"); !path.empty()) return path / "inferry";
  if (auto path = variable("HOME"); !path.empty()) return path / ".cache" / "inferry";
  return {};
}

}  // namespace inferry
