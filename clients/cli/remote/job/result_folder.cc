#include "clients/cli/remote/job/result_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <functional>
#include <string_view>
#include <utility>

#include "absl/strings/strip.h"
#include "clients/cli/io/tensors.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

constexpr char kOwnFolder[] = ".inferry";
constexpr char kRecipe[] = ".inferry/recipe";
constexpr char kDrafts[] = ".inferry/drafts";
// Eight-byte hashes, two per result. Losing them costs only time.
constexpr char kOrigins[] = ".inferry/origins";
constexpr char kLock[] = ".inferry/lock";

uint64_t OriginOf(absl::string_view result, absl::string_view input) {
  const std::hash<std::string_view> hash;
  return std::rotl<uint64_t>(hash({result.data(), result.size()}), 32) ^
         hash({input.data(), input.size()});
}

}  // namespace

bool ResultFolder::IsOne(const fs::path& folder) { return !StampOf(folder / kLock).empty(); }

absl::StatusOr<ResultFolder> ResultFolder::Open(const fs::path& folder, const std::string& recipe,
                                                Earlier earlier) {
  const std::string name = Quoted(folder.string());
  RETURN_IF_ERROR(CreateFolders(folder));
  RETURN_IF_ERROR(CreateFolders(folder / kOwnFolder));
  UniqueFd lock(open((folder / kLock).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!lock.valid()) return ErrnoError("cannot write to " + name);
  // Go on if the file system has no locks.
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    return absl::FailedPreconditionError("another job is writing to " + name);
  std::error_code ignored;
  fs::remove_all(folder / kDrafts, ignored);
  RETURN_IF_ERROR(CreateFolders(folder / kDrafts));

  ResultFolder results(folder, std::move(lock));
  const std::string old(absl::StripSuffix(ReadFile(folder / kRecipe).value_or(""), "\n"));
  if (earlier == Earlier::kResumed && !old.empty() && old != recipe) {
    return absl::FailedPreconditionError(
        absl::StrCat("the results in ", name, " are of ", Printable(old), ", and this job is of ",
                     recipe, "; leave out --resume to replace them"));
  }
  if (earlier == Earlier::kStale || old != recipe) RETURN_IF_ERROR(results.SetRecipe(recipe));
  results.OpenOrigins();
  return results;
}

void ResultFolder::OpenOrigins() {
  const std::string bytes = ReadFile(folder_ / kOrigins).value_or("");
  earlier_origins_.resize(bytes.size() / sizeof(uint64_t));
  bytes.copy(reinterpret_cast<char*>(earlier_origins_.data()),
             earlier_origins_.size() * sizeof(uint64_t));
  std::ranges::sort(earlier_origins_);
  origins_file_ =
      UniqueFd(open((folder_ / kOrigins).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
}

absl::Status ResultFolder::SetRecipe(const std::string& recipe) const {
  if (unlink((folder_ / kOrigins).c_str()) != 0 && errno != ENOENT)
    return ErrnoError("cannot write to " + Quoted(folder_.string()));
  return Write(kRecipe, recipe + "\n");
}

std::string ResultFolder::StampOf(const fs::path& file) {
  struct stat info = {};
  if (stat(file.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return "";
  return absl::StrCat(info.st_ino, " ", info.st_size, " ", info.st_mtim.tv_sec, " ",
                      info.st_ctim.tv_sec, ".", info.st_ctim.tv_nsec);
}

bool ResultFolder::HasFinished(const fs::path& name, absl::string_view input_stamp) const {
  const std::string result = StampOf(folder_ / name);
  return !result.empty() && !input_stamp.empty() &&
         std::ranges::binary_search(earlier_origins_, OriginOf(result, input_stamp));
}

void ResultFolder::NoteFinished(const fs::path& name, absl::string_view input_stamp) const {
  NoteOrigin(StampOf(folder_ / name), input_stamp);
}

bool ResultFolder::WasMadeFrom(const fs::path& name, absl::string_view input) const {
  if (earlier_origins_.empty()) return false;
  const absl::StatusOr<std::string> result = ReadFile(folder_ / name);
  return result.ok() && std::ranges::binary_search(earlier_origins_, OriginOf(*result, input));
}

void ResultFolder::NoteOrigin(absl::string_view result, absl::string_view input) const {
  const uint64_t origin = OriginOf(result, input);
  WriteAll(origins_file_.get(), {reinterpret_cast<const char*>(&origin), sizeof(origin)})
      .IgnoreError();
}

absl::Status ResultFolder::Write(const fs::path& name, absl::string_view contents) const {
  const fs::path path = folder_ / name;
  const fs::path draft = folder_ / kDrafts / absl::StrCat(gettid());
  const std::string quoted = Quoted(path.string());
  RETURN_IF_ERROR(CreateFolders(path.parent_path()));
  const UniqueFd file(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file.valid()) return ErrnoError("cannot write " + quoted);
  absl::Status status = Annotate(WriteAll(file.get(), contents), quoted);
  if (status.ok() && (fdatasync(file.get()) != 0 || rename(draft.c_str(), path.c_str()) != 0))
    status = ErrnoError("cannot write " + quoted);
  if (!status.ok()) unlink(draft.c_str());
  // Drop the result's pages, so that they push no input out of the page cache.
  posix_fadvise(file.get(), 0, 0, POSIX_FADV_DONTNEED);
  return status;
}

}  // namespace inferry
