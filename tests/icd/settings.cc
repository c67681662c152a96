#include "tests/icd/settings.h"

#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "nlohmann/json.hpp"

namespace inferry::icd {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(BuildFault, having, lacking, text, replacement,
                                                hang_seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Settings, name, gpu, discrete, work_group_size,
                                                kernel_work_group_size, local_memory_bytes,
                                                buffer_bytes, image_side, int64, fp16, groups,
                                                profiling, fail_buffers_over, fail_images_over,
                                                fail_pinned, build_faults)

Settings ReadSettings(const std::string& path) {
  const nlohmann::json given = nlohmann::json::parse(std::ifstream(path));
  auto settings = given.get<Settings>();
  for (const nlohmann::json& change : nlohmann::json::diff(given, settings)) {
    if (change["op"] == "add") continue;
    std::fprintf(stderr, "%s: %s is not understood\n", path.c_str(), change["path"].dump().c_str());
    std::abort();
  }
  return settings;
}

}  // namespace inferry::icd
