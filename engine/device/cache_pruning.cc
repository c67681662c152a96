#include "engine/device/cache_pruning.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "engine/device/device_info.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

constexpr time_t kDay = 86400;

struct CachedFile {
  std::pair<time_t, int64_t> used;
  uint64_t bytes;
  fs::path path;
};

// NAME-DIGEST.bin, or its temporary file that a power loss left behind.
bool IsProgram(const std::string& name) {
  constexpr size_t kDigestLength = 32;
  const size_t end = name.find(".bin");
  return end != std::string::npos && end > kDigestLength && name[end - kDigestLength - 1] == '-' &&
         std::ranges::all_of(name.substr(end - kDigestLength, kDigestLength), absl::ascii_isxdigit);
}

void List(const fs::path& folder, bool only_programs, std::vector<CachedFile>& files) {
  const time_t now = std::time(nullptr);
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    struct stat info = {};
    if (lstat(entry->path().c_str(), &info) != 0 || !S_ISREG(info.st_mode) ||
        (only_programs && !IsProgram(entry->path().filename())))
      continue;
    // A board with no clock may have stamped a file in the future. Such a file counts as oldest.
    files.push_back({{info.st_mtime > now + 1 ? 0 : info.st_mtime, info.st_mtim.tv_nsec},
                     static_cast<uint64_t>(info.st_size),
                     entry->path()});
  }
}

}  // namespace

void NoteUse(const fs::path& file) {
  struct stat info = {};
  if (stat(file.c_str(), &info) == 0 && std::abs(std::time(nullptr) - info.st_mtime) > kDay)
    utimensat(AT_FDCWD, file.c_str(), nullptr, 0);
}

void PruneCache(const fs::path& cache_directory, uint64_t most_bytes) {
  std::vector<CachedFile> files;
  List(ProgramDirectory(cache_directory), /*only_programs=*/true, files);
  List(DriverCacheDirectory(cache_directory), /*only_programs=*/false, files);
  std::ranges::sort(files, std::greater(), &CachedFile::used);
  uint64_t bytes = 0;
  for (const CachedFile& file : files) {
    bytes += file.bytes;
    std::error_code ignored;
    if (bytes > most_bytes) fs::remove(file.path, ignored);
  }
}

}  // namespace inferry
