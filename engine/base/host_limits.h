#ifndef INFERRY_ENGINE_BASE_HOST_LIMITS_H_
#define INFERRY_ENGINE_BASE_HOST_LIMITS_H_

#include <cstdint>
#include <filesystem>
#include <optional>

namespace inferry {

// What the host and this process's control groups, of version 1 or 2, allow it. `root` is for
// tests.

// The memory that it could still take without swapping.
uint64_t FreeHostMemory(const std::filesystem::path& root = "/");

// How many cores' worth of time it may use, if that is limited.
std::optional<double> CpuQuota(const std::filesystem::path& root = "/");

}  // namespace inferry

#endif  // INFERRY_ENGINE_BASE_HOST_LIMITS_H_
