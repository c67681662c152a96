#include "engine/base/host_limits.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/base/file.h"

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

// The folders of this process's control group and of those above it. Version 1 has a hierarchy for
// each controller, and version 2 one for the empty name.
std::vector<std::filesystem::path> ControlGroups(const std::filesystem::path& root,
                                                 const std::string& controller) {
  const std::string text = ReadFile(root / "proc/self/cgroup").value_or("");
  std::filesystem::path group;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() == 3 && absl::StrContains("," + fields[1] + ",", "," + controller + ","))
      group = std::filesystem::path(fields[2]).relative_path();
  }
  for (std::vector<std::filesystem::path> folders;; group = group.parent_path()) {
    folders.push_back(root / "sys/fs/cgroup" / controller / group);
    if (!group.has_relative_path()) return folders;
  }
}

struct MemoryFiles {
  const char* controller;
  const char* limit;
  const char* usage;
  const char* inactive_cache;  // Keys of memory.stat, like the next.
  const char* active_cache;
};

constexpr MemoryFiles kMemoryFiles[] = {
    {"", "memory.max", "memory.current", "inactive_file ", "active_file "},
    {"memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file ",
     "total_active_file "}};

}  // namespace

uint64_t FreeHostMemory(const std::filesystem::path& root) {
  const std::optional<uint64_t> kilobytes = NumberOf(root / "proc/meminfo", "MemAvailable:");
  uint64_t free = kilobytes ? *kilobytes * 1024 : std::numeric_limits<uint64_t>::max();
  for (const MemoryFiles& files : kMemoryFiles) {
    for (const std::filesystem::path& folder : ControlGroups(root, files.controller)) {
      const std::optional<uint64_t> limit = NumberOf(folder / files.limit);
      if (!limit) continue;
      // The page cache is reclaimable.
      const uint64_t room = *limit +
                            NumberOf(folder / "memory.stat", files.inactive_cache).value_or(0) +
                            NumberOf(folder / "memory.stat", files.active_cache).value_or(0);
      free = std::min(free, room - std::min(room, NumberOf(folder / files.usage).value_or(0)));
    }
  }
  return free;
}

std::optional<double> CpuQuota(const std::filesystem::path& root) {
  std::optional<double> least;
  const auto limit_to = [&](const std::pair<std::string, std::string>& words) {
    double time = 0;
    double period = 0;
    if (absl::SimpleAtod(words.first, &time) && absl::SimpleAtod(words.second, &period) && time > 0)
      least = std::min(least.value_or(time / period), time / period);
  };
  for (const std::filesystem::path& folder : ControlGroups(root, ""))
    limit_to(absl::StrSplit(ValueOf(folder / "cpu.max", "").value_or(""), ' '));
  for (const std::filesystem::path& folder : ControlGroups(root, "cpu")) {
    limit_to({ValueOf(folder / "cpu.cfs_quota_us", "").value_or(""),
              ValueOf(folder / "cpu.cfs_period_us", "").value_or("")});
  }
  return least;
}

}  // namespace inferry
