#include "engine/base/scratch_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/base/file.h"
#include "engine/base/text.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

constexpr char kPrefix[] = "inferry-scratch-";

// A folder's owner holds its lock for as long as it lives.
UniqueFd Lock(const fs::path& folder) {
  UniqueFd fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat info = {};
  if (!fd.valid() || flock(fd.get(), LOCK_EX | LOCK_NB) != 0 || fstat(fd.get(), &info) != 0 ||
      info.st_uid != geteuid() || info.st_nlink == 0)
    return {};
  return fd;
}

void RemoveAbandoned(const fs::path& parent) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!entry->path().filename().string().starts_with(kPrefix)) continue;
    std::error_code ignored;
    if (const UniqueFd lock = Lock(entry->path()); lock.valid())
      fs::remove_all(entry->path(), ignored);
  }
}

class Scratch {
 public:
  explicit Scratch(const fs::path& fallback) {
    const char* chosen = std::getenv("TMPDIR");
    std::vector<std::string> reasons;
    for (const fs::path& parent : std::vector<fs::path>{chosen == nullptr ? "" : chosen, "/tmp",
                                                        fallback, "/var/tmp", "/dev/shm"}) {
      if (parent.empty()) continue;
      path_ = MakeIn(parent);
      if (path_.ok()) return;
      reasons.emplace_back(path_.status().message());
    }
    path_ = absl::FailedPreconditionError(
        absl::StrCat("no folder can hold the OpenCL driver's files (", absl::StrJoin(reasons, "; "),
                     "); name one in TMPDIR"));
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    if (path_.ok() && getpid() == owner_) fs::remove_all(*path_, ignored);
  }

  const absl::StatusOr<fs::path>& path() const { return path_; }

 private:
  absl::StatusOr<fs::path> MakeIn(const fs::path& parent) {
    const std::string name = Quoted(parent.string());
    RemoveAbandoned(parent);
    struct statvfs disk = {};
    if (statvfs(parent.c_str(), &disk) != 0) return ErrnoError(name);
    if ((disk.f_flag & ST_NOEXEC) != 0)
      return absl::FailedPreconditionError(name + " is mounted noexec");
    // A file system with no limit reports no blocks at all.
    if (disk.f_blocks > 0 && uint64_t{disk.f_bavail} * disk.f_frsize < kLeastScratchBytes)
      return absl::ResourceExhaustedError(name + " has less than 16 MiB free");
    // Until it is locked, another process may mistake a new folder for an abandoned one.
    for (int tries = 0; tries < 8; ++tries) {
      std::error_code ignored;
      std::string folder = fs::absolute(parent, ignored) / absl::StrCat(kPrefix, "XXXXXX");
      if (mkdtemp(folder.data()) == nullptr) return ErrnoError(name);
      lock_ = Lock(folder);
      if (lock_.valid()) return folder;
      rmdir(folder.c_str());
    }
    return absl::FailedPreconditionError(name + " does not allow locks");
  }

  absl::StatusOr<fs::path> path_;
  UniqueFd lock_;
  pid_t owner_ = getpid();  // A forked child must leave the folder alone.
};

}  // namespace

const absl::StatusOr<fs::path>& ScratchDirectory(const fs::path& fallback) {
  static const Scratch scratch(fallback);
  return scratch.path();
}

}  // namespace inferry
