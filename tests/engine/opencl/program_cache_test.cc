#include "engine/opencl/program_cache.h"

#include <sys/stat.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "engine/base/file.h"
#include "tests/support/graphs.h"

namespace inferry {
namespace {

namespace fs = std::filesystem;

// Programs, tunings and verdicts are all kept this way.
TEST(ProgramCache, ADamagedFileCountsAsMissingAndIsReplaced) {
  const TemporaryFolder folder;
  const auto device = Must(Device::Open(TestDevice(), {folder.path()}));
  const ProgramCache& cache = device->programs();
  const std::string bytes = "100 0 0 0 0 1 2\n";
  ASSERT_TRUE(cache.Save("tuning", "key", bytes).ok());
  const fs::path path = *fs::directory_iterator(ProgramDirectory(folder.path()));
  const std::string whole = Must(ReadFile(path));

  std::vector<std::function<void()>> damages = {
      [&] { fs::remove(path), fs::create_directory(path); },
      [&] { fs::remove(path), mkfifo(path.c_str(), 0600); },
      [&] { fs::remove(path), fs::create_symlink(path, path); },
      [&] { fs::resize_file(path, uint64_t{1} << 40); }};
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string flipped = whole;
    flipped[i] = static_cast<char>(flipped[i] ^ 1 << i % 8);
    damages.emplace_back([&, flipped] { WriteFile(path, flipped).IgnoreError(); });
    damages.emplace_back([&, i] { fs::resize_file(path, i); });
  }
  for (size_t i = 0; i < damages.size(); ++i) {
    damages[i]();
    EXPECT_EQ(cache.Load("tuning", "key"), std::nullopt) << i;
    EXPECT_TRUE(cache.Save("tuning", "key", bytes).ok()) << i;
    ASSERT_EQ(cache.Load("tuning", "key"), bytes) << i;
  }
}

}  // namespace
}  // namespace inferry
