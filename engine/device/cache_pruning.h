#ifndef INFERRY_ENGINE_DEVICE_CACHE_PRUNING_H_
#define INFERRY_ENGINE_DEVICE_CACHE_PRUNING_H_

#include <cstdint>
#include <filesystem>

namespace inferry {

inline constexpr uint64_t kDefaultCacheBytes = uint64_t{256} << 20;

inline std::filesystem::path ProgramDirectory(const std::filesystem::path& cache_directory) {
  return cache_directory / "programs";
}

// Marks a file as recently used. To spare SD cards, it writes at most once a day.
void NoteUse(const std::filesystem::path& file);

// Removes the least recently used programs and driver files until the rest fit `most_bytes`. Other
// files in the folder are left alone.
void PruneCache(const std::filesystem::path& cache_directory, uint64_t most_bytes);

}  // namespace inferry

#endif  // INFERRY_ENGINE_DEVICE_CACHE_PRUNING_H_
