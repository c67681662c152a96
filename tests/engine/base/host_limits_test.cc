#include "engine/base/host_limits.h"

#include <string>

#include "engine/base/file.h"
#include "tests/support/status.h"

namespace inferry {
namespace {

class HostLimits : public testing::Test {
 protected:
  HostLimits() { Write("proc/self/cgroup", "4:memory:/old\n0::/slice/unit\n"); }

  const std::filesystem::path& root() const { return root_.path(); }
  void Write(const std::string& path, const char* text) const {
    std::filesystem::create_directories((root() / path).parent_path());
    ASSERT_TRUE(WriteFile(root() / path, text).ok());
  }

 private:
  TemporaryFolder root_;
};

TEST_F(HostLimits, FreeMemoryIsTheLeastThatTheHostAndEachGroupLeave) {
  Write("proc/meminfo", "MemFree:  1 kB\nMemAvailable:    9000 kB\n");
  Write("sys/fs/cgroup/slice/unit/memory.max", "max\n");
  EXPECT_EQ(FreeHostMemory(root()), 9000 * 1024);
  Write("sys/fs/cgroup/slice/memory.max", "5000\n");
  Write("sys/fs/cgroup/slice/memory.current", "4000\n");
  Write("sys/fs/cgroup/slice/memory.stat", "file 900\ninactive_file 200\nactive_file 30\n");
  EXPECT_EQ(FreeHostMemory(root()), 1230);
}

TEST_F(HostLimits, TheCpuQuotaIsTheLeastOfTheGroups) {
  Write("sys/fs/cgroup/slice/unit/cpu.max", "max 100000\n");
  EXPECT_EQ(CpuQuota(root()), std::nullopt);
  Write("sys/fs/cgroup/cpu.max", "400000 100000\n");
  Write("sys/fs/cgroup/slice/cpu.max", "75000 50000\n");
  EXPECT_EQ(CpuQuota(root()), 1.5);
}

TEST_F(HostLimits, ControlGroupsOfVersion1CountToo) {
  Write("proc/self/cgroup", "4:memory:/old\n3:cpuset:/other\n2:cpu,cpuacct:/old/unit\n");
  Write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "5000\n");
  Write("sys/fs/cgroup/memory/old/memory.usage_in_bytes", "4000\n");
  Write("sys/fs/cgroup/memory/old/memory.stat", "inactive_file 1\ntotal_inactive_file 200\n");
  EXPECT_EQ(FreeHostMemory(root()), 1200);
  for (const auto& [group, quota] : {std::pair("old", "250000\n"), {"old/unit", "-1\n"}}) {
    Write(std::string("sys/fs/cgroup/cpu/") + group + "/cpu.cfs_quota_us", quota);
    Write(std::string("sys/fs/cgroup/cpu/") + group + "/cpu.cfs_period_us", "100000\n");
  }
  EXPECT_EQ(CpuQuota(root()), 2.5);
}

}  // namespace
}  // namespace inferry
