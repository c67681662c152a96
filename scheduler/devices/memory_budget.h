#ifndef INFERRY_SCHEDULER_DEVICES_MEMORY_BUDGET_H_
#define INFERRY_SCHEDULER_DEVICES_MEMORY_BUDGET_H_

#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "engine/base/file.h"
#include "engine/device/device_info.h"

namespace inferry {

// Checks that the host has memory to copy and unpack a model file, whose device size is unknown.
absl::Status CheckRoomToLoad(const UniqueFd& file);

// How much memory the models on one device may take.
struct MemoryBudget {
  uint64_t configured = 0;  // 0 derives it from device and host memory.
  uint64_t used = 0;
  uint64_t free_on_host = 0;  // This device's share of free host memory.

  uint64_t host_share =
      UINT64_MAX;  // This device's share of what memory_limit_mb leaves to models.

  // The bytes, and where that figure comes from.
  std::pair<uint64_t, std::string> Limit(const DeviceInfo& device) const;
  // Returns RESOURCE_EXHAUSTED, with the figures, unless `needed` more bytes fit.
  absl::Status Check(const DeviceInfo& device, uint64_t needed) const;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_DEVICES_MEMORY_BUDGET_H_
