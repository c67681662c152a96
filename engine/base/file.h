#ifndef INFERRY_ENGINE_BASE_FILE_H_
#define INFERRY_ENGINE_BASE_FILE_H_

#include <unistd.h>

#include <cstddef>
#include <filesystem>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace inferry {

class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~UniqueFd() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

// A shared mapping of a file's first bytes, or private zeroed pages.
class Mapping {
 public:
  static absl::StatusOr<Mapping> ReadOnly(int fd);
  static absl::StatusOr<Mapping> Writable(int fd, size_t size);
  static absl::StatusOr<Mapping> Anonymous(size_t size);

  Mapping() = default;
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  absl::Span<std::byte> bytes() const { return bytes_; }

 private:
  static absl::StatusOr<Mapping> Create(int fd, size_t size, int protection, int flags);

  absl::Span<std::byte> bytes_;
};

// Returns "action: errno's text", with the matching code.
absl::Status ErrnoError(absl::string_view action);

absl::StatusOr<size_t> FileSize(int fd);

// Refuses anything but a regular file: reading a pipe or a device might never end.
absl::StatusOr<UniqueFd> OpenRegularFile(const std::filesystem::path& path);
absl::StatusOr<Mapping> MapFile(const std::filesystem::path& path);
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path);

absl::Status WriteAll(int fd, absl::string_view contents);

// Replaces the file atomically, so no reader sees part of it.
absl::Status WriteFile(const std::filesystem::path& path, absl::string_view contents);

inline absl::string_view AsChars(absl::Span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}
inline absl::Span<const std::byte> AsBytes(absl::string_view chars) {
  return {reinterpret_cast<const std::byte*>(chars.data()), chars.size()};
}

}  // namespace inferry

#endif  // INFERRY_ENGINE_BASE_FILE_H_
