#ifndef INFERRY_ENGINE_BASE_HOST_LIMITS_H_
#define INFERRY_ENGINE_BASE_HOST_LIMITS_H_

#include <cstdint>
#include <filesystem>
#include <optional>

namespace inferry {

// This process's limits under the host and cgroups v1 or v2. `root` is for tests.

// The memory still available without swapping.
uint64_t FreeHostMemory(const std::filesystem::path& root = "/");

// The CPU quota in cores, or nullopt if unlimited.
std::optional<double> CpuQuota(const std::filesystem::path& root = "/");

}  // namespace inferry

#endif  // INFERRY_ENGINE_BASE_HOST_LIMITS_H_
