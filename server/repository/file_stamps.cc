#include "server/repository/file_stamps.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "engine/base/file.h"

namespace inferry {
namespace {

// A version, a folder named as the model, and its data. It also ends a loop of links.
constexpr int kDeepest = 4;

void Add(const std::filesystem::path& path, int depth, FileStamps& stamps) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0) return;
  if (S_ISREG(info.st_mode))
    stamps[path] = {info.st_ino, info.st_size,
                    int64_t{info.st_ctim.tv_sec} * 1000000000 + info.st_ctim.tv_nsec};
  if (!S_ISDIR(info.st_mode) || depth == kDeepest) return;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path, error), end; entry != end;
       entry.increment(error)) {
    if (!entry->path().filename().string().starts_with(".")) Add(entry->path(), depth + 1, stamps);
  }
}

}  // namespace

void AddStamps(const std::filesystem::path& path, FileStamps& stamps) { Add(path, 0, stamps); }

bool IsBeingWritten(const FileStamps& stamps) {
  return std::ranges::any_of(stamps, [](const auto& entry) {
    const absl::StatusOr<UniqueFd> file = OpenRegularFile(entry.first);
    return file.ok() && fcntl(file->get(), F_SETLEASE, F_RDLCK) != 0 && errno == EAGAIN;
  });
}

}  // namespace inferry
