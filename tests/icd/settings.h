#ifndef INFERRY_TESTS_ICD_SETTINGS_H_
#define INFERRY_TESTS_ICD_SETTINGS_H_

#include <cstddef>
#include <limits>
#include <string>
#include <vector>

namespace inferry::icd {

inline constexpr size_t kUnlimited = std::numeric_limits<size_t>::max();

// What becomes of a program whose source has all the texts of `having` and none of `lacking`.
struct BuildFault {
  std::vector<std::string> having;
  std::vector<std::string> lacking;
  // The first `text` is replaced, to break the build or the results. An empty one is the start.
  std::string text;
  std::string replacement;
  int hang_seconds = 0;
};

struct Settings {
  std::string name = "Test GPU";
  bool gpu = true;
  bool discrete = false;  // With memory of its own.

  // Reported, and enforced.
  size_t work_group_size = 256;
  size_t kernel_work_group_size = kUnlimited;
  size_t local_memory_bytes = 0;  // 0: local memory is ordinary memory, 32 KiB of it.
  size_t buffer_bytes = size_t{1} << 30;
  size_t image_side = 4096;  // 0: no images.
  bool int64 = true;
  bool fp16 = false;  // Arithmetic on half4 and conversions to and from it; no other function.

  // Enforced, although no query tells of them.
  size_t groups = kUnlimited;
  bool profiling = true;
  size_t fail_buffers_over = kUnlimited;
  size_t fail_images_over = kUnlimited;  // Texels.
  bool fail_pinned = false;
  std::vector<BuildFault> build_faults;
};

// From a JSON file with these keys. Aborts on any other, so that no test passes by a misspelling.
Settings ReadSettings(const std::string& path);

}  // namespace inferry::icd

#endif  // INFERRY_TESTS_ICD_SETTINGS_H_
