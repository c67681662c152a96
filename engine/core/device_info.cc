#include "engine/core/device_info.h"

#include <cstdlib>

namespace inferry {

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
