#include "scheduler/ipc/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <cerrno>

#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/tensor/batch_layout.h"
#include "engine/tensor/shape.h"

namespace inferry {

absl::StatusOr<SharedMemory> SharedMemory::Create() {
  UniqueFd fd(memfd_create("inferry-batch", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd.valid() || fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0)
    return ErrnoError("cannot create shared memory");
  return SharedMemory(std::move(fd));
}

absl::Status SharedMemory::Reserve(size_t size) {
  if (size <= bytes().size()) return absl::OkStatus();
  size = RoundUp(size, size_t{1} << 20);  // Pages cost nothing until they are touched.
  ASSIGN_OR_RETURN(const size_t file_size, FileSize(fd()));
  if (file_size < size && ftruncate(fd(), static_cast<off_t>(size)) != 0)
    return ErrnoError("cannot grow shared memory");
  ASSIGN_OR_RETURN(mapping_, Mapping::Writable(fd(), size));
  return absl::OkStatus();
}

absl::Status SharedMemory::Follow(size_t size) {
  if (size <= bytes().size()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const size_t file_size, FileSize(fd()));
  if (file_size >= size) return Reserve(size);
  return InvalidArgument("the outputs would end at byte ", size, " of a slot that has ", file_size);
}

size_t SharedMemory::resident_bytes() const {
  struct stat info = {};
  fstat(fd(), &info);
  return static_cast<size_t>(info.st_blocks) * S_BLKSIZE;
}

void SharedMemory::Discard() const {
  fallocate(fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
            static_cast<off_t>(FileSize(fd()).value_or(0)));
}

absl::StatusOr<SealedCopier> SealedCopier::Create(const std::filesystem::path& folder,
                                                  size_t bytes) {
  constexpr uint64_t kKeptFree = uint64_t{512} << 20;
  std::error_code error;
  if (std::filesystem::space(folder, error).available / 2 > bytes + kKeptFree && !error) {
    UniqueFd file(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, S_IRUSR));
    UniqueFd reader(open(absl::StrCat("/proc/self/fd/", file.get()).c_str(), O_RDONLY | O_CLOEXEC));
    if (reader.valid()) return SealedCopier(std::move(file), std::move(reader));
  }
  UniqueFd fd(memfd_create("inferry-model", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd.valid()) return ErrnoError("cannot create shared memory");
  return SealedCopier(std::move(fd), {});
}

absl::Status SealedCopier::Append(const UniqueFd& file) {
  ASSIGN_OR_RETURN(size_t left, FileSize(file.get()));
  if (left > kMaxBufferBytes - size_)
    return InvalidArgument("it comes to ", size_ + left, " bytes; the limit is 2 GiB");
  while (left > 0) {
    const ssize_t copied = TEMP_FAILURE_RETRY(sendfile(fd_.get(), file.get(), nullptr, left));
    if (copied < 0) return ErrnoError("cannot read it");
    if (copied == 0) break;
    left -= copied;
    size_ += copied;
  }
  return absl::OkStatus();
}

absl::StatusOr<UniqueFd> SealedCopier::Seal() && {
  if (reader_.valid()) return std::move(reader_);
  if (fcntl(fd_.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL) != 0)
    return ErrnoError("cannot seal shared memory");
  return std::move(fd_);
}

absl::StatusOr<UniqueFd> SealedCopyOf(const std::filesystem::path& path,
                                      const std::filesystem::path& folder) {
  ASSIGN_OR_RETURN(const UniqueFd file, OpenRegularFile(path));
  ASSIGN_OR_RETURN(SealedCopier copier,
                   SealedCopier::Create(folder, FileSize(file.get()).value_or(0)));
  RETURN_IF_ERROR(Annotate(copier.Append(file), Quoted(path.string())));
  return std::move(copier).Seal();
}

}  // namespace inferry
