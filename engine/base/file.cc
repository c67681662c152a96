#include "engine/base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"

namespace inferry {

absl::StatusOr<Mapping> Mapping::Create(int fd, size_t size, int protection, int flags) {
  Mapping mapping;
  if (size == 0) return mapping;
  void* address = mmap(nullptr, size, protection, flags, fd, 0);
  if (address == MAP_FAILED) return ErrnoError(absl::StrCat("cannot map ", size, " bytes"));
  mapping.bytes_ = {static_cast<std::byte*>(address), size};
  return mapping;
}

absl::StatusOr<Mapping> Mapping::ReadOnly(int fd) {
  ASSIGN_OR_RETURN(const size_t size, FileSize(fd));
  // Linux before 6.7 refuses a shared mapping of a write-sealed file, even for reading.
  return Create(fd, size, PROT_READ, MAP_PRIVATE);
}

absl::StatusOr<Mapping> Mapping::Writable(int fd, size_t size) {
  return Create(fd, size, PROT_READ | PROT_WRITE, MAP_SHARED);
}

absl::StatusOr<Mapping> Mapping::Anonymous(size_t size) {
  return Create(-1, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
}

Mapping::~Mapping() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

absl::Status ErrnoError(absl::string_view action) {
  const int error = errno;
  return {absl::ErrnoToStatusCode(error),
          absl::StrCat(action, ": ", std::generic_category().message(error))};
}

absl::StatusOr<size_t> FileSize(int fd) {
  struct stat info = {};
  if (fstat(fd, &info) != 0) return ErrnoError("cannot get a file's size");
  return static_cast<size_t>(info.st_size);
}

absl::StatusOr<UniqueFd> OpenRegularFile(const std::filesystem::path& path) {
  const std::string action = absl::StrCat("cannot read ", Quoted(path.string()));
  UniqueFd fd(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat info = {};
  if (!fd.valid() || fstat(fd.get(), &info) != 0) return ErrnoError(action);
  if (!S_ISREG(info.st_mode)) return InvalidArgument(action, ": it is not a regular file");
  return fd;
}

absl::StatusOr<Mapping> MapFile(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const UniqueFd fd, OpenRegularFile(path));
  return Mapping::ReadOnly(fd.get());
}

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path) {
  // Not mapped: a file that an editor truncates meanwhile would raise SIGBUS.
  ASSIGN_OR_RETURN(const UniqueFd file, OpenRegularFile(path));
  std::string contents;
  contents.reserve(FileSize(file.get()).value_or(0));
  std::array<char, 65536> piece;
  while (const ssize_t size = TEMP_FAILURE_RETRY(read(file.get(), piece.data(), piece.size()))) {
    if (size < 0) return ErrnoError(absl::StrCat("cannot read ", Quoted(path.string())));
    contents.append(piece.data(), size);
  }
  return contents;
}

absl::Status WriteAll(int fd, absl::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(fd, contents.data(), contents.size()));
    if (written < 0) return ErrnoError("cannot write");
    contents.remove_prefix(written);
  }
  return absl::OkStatus();
}

absl::Status WriteFile(const std::filesystem::path& path, absl::string_view contents) {
  const std::string name = Quoted(path.string());
  const std::string draft = absl::StrCat(path.string(), ".", gettid(), ".tmp");
  const UniqueFd fd(
      open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666));
  if (!fd.valid()) return ErrnoError(absl::StrCat("cannot write ", name));
  absl::Status status = Annotate(WriteAll(fd.get(), contents), name);
  if (status.ok() && rename(draft.c_str(), path.c_str()) != 0) {
    status = ErrnoError(absl::StrCat("cannot write ", name));
  }
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

}  // namespace inferry
