#include "scheduler/devices/driver_files.h"

#include <cstdint>
#include <filesystem>
#include <limits>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "engine/base/scratch_directory.h"
#include "engine/base/text.h"
#include "engine/device/device_info.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

// A disk with less free space counts as full.
constexpr uint64_t kLeastUsefulBytes = kLeastScratchBytes / 4;

uint64_t FreeBytes(const fs::path& folder) {
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  // A file system with no limit reports no blocks at all.
  return error || space.capacity == 0 ? std::numeric_limits<uint64_t>::max() : space.available;
}

uint64_t BytesIn(const fs::path& folder) {
  uint64_t sum = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    if (const uint64_t size = entry->file_size(error); !error) sum += size;
  }
  return sum;
}

}  // namespace

bool DiscardDriverFiles(const WorkerOptions& options) {
  const fs::path& scratch = options.scratch_directory;
  if (const uint64_t free = FreeBytes(scratch);
      free < kLeastUsefulBytes && free + BytesIn(scratch) < kLeastUsefulBytes)
    return false;
  std::error_code ignored;
  if (!options.cache_directory.empty())
    fs::remove_all(DriverCacheDirectory(options.cache_directory), ignored);
  // Keep the folder itself, which is locked.
  for (fs::directory_iterator entry(scratch, ignored), end; entry != end; entry.increment(ignored))
    fs::remove_all(entry->path(), ignored);
  return true;
}

void MakeRoomForDriverFiles(const WorkerOptions& options) {
  if (FreeBytes(options.scratch_directory) < kLeastScratchBytes) DiscardDriverFiles(options);
}

absl::Status ExplainByFullDisk(const absl::Status& failure, const WorkerOptions& options) {
  const uint64_t free = FreeBytes(options.scratch_directory);
  if (free >= kLeastUsefulBytes) return failure;
  return absl::ResourceExhaustedError(
      absl::StrCat("the driver's folder ", Quoted(options.scratch_directory.string()), " has only ",
                   free >> 10, " KiB free; make room for ", kLeastScratchBytes >> 20,
                   " MiB, or name another disk in TMPDIR. The failure: ", failure.message()));
}

}  // namespace inferry
