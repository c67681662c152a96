#ifndef INFERRY_TESTS_SUPPORT_PATHS_H_
#define INFERRY_TESTS_SUPPORT_PATHS_H_

#include <filesystem>

namespace inferry {

std::filesystem::path SourceDirectory();

// Holds compiled kernels between runs. The variable INFERRY_TEST_CACHE names another folder.
std::filesystem::path TestCacheDirectory();

}  // namespace inferry

#endif  // INFERRY_TESTS_SUPPORT_PATHS_H_
