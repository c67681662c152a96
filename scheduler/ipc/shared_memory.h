#ifndef INFERRY_SCHEDULER_IPC_SHARED_MEMORY_H_
#define INFERRY_SCHEDULER_IPC_SHARED_MEMORY_H_

#include <cstddef>
#include <filesystem>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/base/file.h"

namespace inferry {

// Memory that the daemon and one worker both map. The side that holds the batch may grow it. It is
// sealed against shrinking, so neither side can make the other fault.
class SharedMemory {
 public:
  static absl::StatusOr<SharedMemory> Create();

  explicit SharedMemory(UniqueFd fd) : fd_(std::move(fd)) {}

  int fd() const { return fd_.get(); }
  absl::Span<std::byte> bytes() const { return mapping_.bytes(); }

  // Makes bytes() at least `size` long. The contents stay, but their address may change.
  absl::Status Reserve(size_t size);
  // Like Reserve, for bytes that the peer claims to have written. Fails if the memfd is smaller.
  absl::Status Follow(size_t size);

  // The bytes in the pages that either side has touched.
  size_t resident_bytes() const;
  void Unmap() { mapping_ = Mapping(); }
  // Gives the pages back to the system, so the contents become zeros. No driver may have pinned
  // them.
  void Discard() const;

 private:
  UniqueFd fd_;
  Mapping mapping_;
};

// Concatenates files into a nameless copy that nobody can change, so that a restarted worker gets
// the same bytes. It lies in `folder` if that has ample room for `bytes`, since the kernel can then
// drop its pages, and else in a sealed memfd.
class SealedCopier {
 public:
  static absl::StatusOr<SealedCopier> Create(const std::filesystem::path& folder, size_t bytes);
  absl::Status Append(const UniqueFd& file);
  absl::Status Append(absl::string_view bytes) { return WriteAll(fd_.get(), bytes); }
  size_t size() const { return size_; }
  absl::StatusOr<UniqueFd> Seal() &&;

 private:
  SealedCopier(UniqueFd fd, UniqueFd reader) : fd_(std::move(fd)), reader_(std::move(reader)) {}

  UniqueFd fd_;
  UniqueFd reader_;  // Read-only, for a copy on disk.
  size_t size_ = 0;
};

// The same for one file.
absl::StatusOr<UniqueFd> SealedCopyOf(const std::filesystem::path& path,
                                      const std::filesystem::path& folder = {});

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_IPC_SHARED_MEMORY_H_
