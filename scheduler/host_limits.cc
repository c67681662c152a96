#include "scheduler/host_limits.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "engine/core/file.h"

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

// The folders of this process's control group and of those above it.
std::vector<std::filesystem::path> ControlGroups(const std::filesystem::path& root) {
  std::vector<std::filesystem::path> folders;
  for (std::filesystem::path group = ValueOf(root / "proc/self/cgroup", "0::/").value_or("");;
       group = group.parent_path()) {
    folders.push_back(root / "sys/fs/cgroup" / group);
    if (!group.has_relative_path()) return folders;
  }
}

}  // namespace

uint64_t FreeHostMemory(const std::filesystem::path& root) {
  const std::optional<uint64_t> kilobytes = NumberOf(root / "proc/meminfo", "MemAvailable:");
  uint64_t free = kilobytes ? *kilobytes * 1024 : std::numeric_limits<uint64_t>::max();
  for (const std::filesystem::path& folder : ControlGroups(root)) {
    if (const std::optional<uint64_t> limit = NumberOf(folder / "memory.max")) {
      // Cached files give way.
      const uint64_t room = *limit +
                            NumberOf(folder / "memory.stat", "inactive_file ").value_or(0) +
                            NumberOf(folder / "memory.stat", "active_file ").value_or(0);
      free = std::min(free, room - std::min(room, NumberOf(folder / "memory.current").value_or(0)));
    }
  }
  return free;
}

std::optional<double> CpuQuota(const std::filesystem::path& root) {
  std::optional<double> least;
  for (const std::filesystem::path& folder : ControlGroups(root)) {
    const std::pair<std::string, std::string> words =
        absl::StrSplit(ValueOf(folder / "cpu.max", "").value_or(""), ' ');
    double time = 0;
    double period = 0;
    if (absl::SimpleAtod(words.first, &time) && absl::SimpleAtod(words.second, &period))
      least = std::min(least.value_or(time / period), time / period);
  }
  return least;
}

}  // namespace inferry
