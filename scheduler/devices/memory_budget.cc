#include "scheduler/devices/memory_budget.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "engine/base/host_limits.h"
#include "engine/base/status_macros.h"

namespace inferry {
namespace {

std::string Mebibytes(uint64_t bytes) {
  return absl::StrFormat("%.1f MiB", static_cast<double>(bytes) / (1 << 20));
}

}  // namespace

absl::Status CheckRoomToLoad(const UniqueFd& file) {
  ASSIGN_OR_RETURN(const size_t size, FileSize(file.get()));
  const uint64_t free = FreeHostMemory();
  if (size <= free / 2) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the file has ", Mebibytes(size), ", loading it takes at least twice that, and the host has ",
      Mebibytes(free), " free"));
}

std::pair<uint64_t, std::string> MemoryBudget::Limit(const DeviceInfo& device) const {
  // The margin is for larger batches and queued requests.
  uint64_t budget = device.memory_bytes / 10 * 9;
  std::string origin = absl::StrCat("90% of the device's ", Mebibytes(device.memory_bytes));
  if (configured > 0) {
    budget = configured;
    origin = "set by memory_budget_mb";
  } else if (device.shares_host_memory && used + free_on_host / 5 * 4 < budget) {
    budget = used + free_on_host / 5 * 4;
    origin = absl::StrCat("that and 80% of the ", Mebibytes(free_on_host),
                          " that the host has free for it");
  }
  if (configured == 0 && device.shares_host_memory && host_share < budget)
    return {host_share, "its share of memory_limit_mb"};
  return {budget, origin};
}

absl::Status MemoryBudget::Check(const DeviceInfo& device, uint64_t needed) const {
  const auto [budget, origin] = Limit(device);
  if (used + needed <= budget) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the model needs ", Mebibytes(needed), ", ", Mebibytes(used),
                   " are in use, and the memory budget is ", Mebibytes(budget), " (", origin,
                   "); unload a model or raise memory_budget_mb"));
}

}  // namespace inferry
