#include "scheduler/memory_budget.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/core/status_macros.h"

namespace inferry {
namespace {

// The rest of the file's first line that starts with `key`.
std::optional<std::string> ValueOf(const std::filesystem::path& file, absl::string_view key) {
  const std::string text = ReadFile(file).value_or("");
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    if (absl::ConsumePrefix(&line, key)) return std::string(absl::StripSuffix(line, "kB"));
  }
  return std::nullopt;
}

std::optional<uint64_t> NumberOf(const std::filesystem::path& file, absl::string_view key = "") {
  uint64_t number = 0;
  if (!absl::SimpleAtoi(ValueOf(file, key).value_or(""), &number)) return std::nullopt;
  return number;
}

std::string Mebibytes(uint64_t bytes) {
  return absl::StrFormat("%.1f MiB", static_cast<double>(bytes) / (1 << 20));
}

}  // namespace

uint64_t FreeHostMemory(const std::filesystem::path& root) {
  const std::optional<uint64_t> kilobytes = NumberOf(root / "proc/meminfo", "MemAvailable:");
  uint64_t free = kilobytes ? *kilobytes * 1024 : std::numeric_limits<uint64_t>::max();
  for (std::filesystem::path group = ValueOf(root / "proc/self/cgroup", "0::/").value_or("");;
       group = group.parent_path()) {
    const std::filesystem::path folder = root / "sys/fs/cgroup" / group;
    if (const std::optional<uint64_t> limit = NumberOf(folder / "memory.max")) {
      // Cached files give way.
      const uint64_t room = *limit +
                            NumberOf(folder / "memory.stat", "inactive_file ").value_or(0) +
                            NumberOf(folder / "memory.stat", "active_file ").value_or(0);
      free = std::min(free, room - std::min(room, NumberOf(folder / "memory.current").value_or(0)));
    }
    if (!group.has_relative_path()) return free;
  }
}

absl::Status CheckRoomToLoad(const UniqueFd& file) {
  ASSIGN_OR_RETURN(const size_t size, FileSize(file.get()));
  const uint64_t free = FreeHostMemory();
  if (size <= free / 2) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the file has ", Mebibytes(size), ", loading it takes at least twice that, and the host has ",
      Mebibytes(free), " free"));
}

absl::Status MemoryBudget::Check(const DeviceInfo& device, uint64_t needed) const {
  // What is held back is for larger batches, and for the requests that wait.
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
  if (used + needed <= budget) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat("the model needs ", Mebibytes(needed), ", ", Mebibytes(used),
                   " are in use, and the memory budget is ", Mebibytes(budget), " (", origin,
                   "); unload a model or raise memory_budget_mb"));
}

}  // namespace inferry
