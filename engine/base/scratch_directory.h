#ifndef INFERRY_ENGINE_BASE_SCRATCH_DIRECTORY_H_
#define INFERRY_ENGINE_BASE_SCRATCH_DIRECTORY_H_

#include <cstdint>
#include <filesystem>

#include "absl/status/statusor.h"

namespace inferry {

// Ample for compiling one model.
inline constexpr uint64_t kLeastScratchBytes = 16 << 20;

// A private folder for the programs that a driver writes and then loads. PoCL trusts whatever it
// finds there and cannot work without it, so it is kept apart from the cache, which may be full,
// read-only or damaged.
//
// The first call creates it in the first of $TMPDIR, /tmp, `fallback`, /var/tmp and /dev/shm that
// has room and is not noexec. It is removed at exit or, after a crash, by the next process to
// create one.
const absl::StatusOr<std::filesystem::path>& ScratchDirectory(
    const std::filesystem::path& fallback);

}  // namespace inferry

#endif  // INFERRY_ENGINE_BASE_SCRATCH_DIRECTORY_H_
