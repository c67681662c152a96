#include "tests/support/paths.h"

#include <cstdlib>

namespace inferry {

std::filesystem::path SourceDirectory() { return INFERRY_SOURCE_DIR; }

std::filesystem::path TestCacheDirectory() {
  const char* const given = std::getenv("INFERRY_TEST_CACHE");
  return given != nullptr ? given : SourceDirectory() / "build/test-cache";
}

}  // namespace inferry
