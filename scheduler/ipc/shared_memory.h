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

// Concatenates files into a sealed memfd, so that a restarted worker gets the same bytes.
class SealedCopier {
 public:
  static absl::StatusOr<SealedCopier> Create();

  absl::Status Append(const UniqueFd& file);
  size_t size() const { return size_; }
  absl::StatusOr<UniqueFd> Seal() &&;

 private:
  explicit SealedCopier(UniqueFd fd) : fd_(std::move(fd)) {}

  UniqueFd fd_;
  size_t size_ = 0;
};

// Copies one file into a sealed memfd.
absl::StatusOr<UniqueFd> CopyToSealedMemory(const std::filesystem::path& path);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_IPC_SHARED_MEMORY_H_
