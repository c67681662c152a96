#include "scheduler/devices/memory_budget.h"

#include <sys/mman.h>

#include <string>

#include "engine/base/file.h"
#include "engine/base/host_limits.h"
#include "tests/support/status.h"

namespace inferry {
namespace {

constexpr uint64_t kMebibyte = 1 << 20;

TEST(MemoryBudget, AFileTooLargeForTheHostIsRefusedUnread) {
  const UniqueFd file(memfd_create("sparse", MFD_CLOEXEC));
  EXPECT_TRUE(CheckRoomToLoad(file).ok());
  ASSERT_EQ(ftruncate(file.get(), static_cast<off_t>(FreeHostMemory())), 0);
  EXPECT_TRUE(FailsWith(CheckRoomToLoad(file), absl::StatusCode::kResourceExhausted,
                        "at least twice that"));
}

TEST(MemoryBudget, TheDefaultFollowsTheDeviceAndTheHostThatItShares) {
  DeviceInfo device = {.memory_bytes = 1000 * kMebibyte};
  const MemoryBudget budget = {.used = 100 * kMebibyte, .free_on_host = 50 * kMebibyte};
  EXPECT_TRUE(budget.Check(device, 800 * kMebibyte).ok());
  EXPECT_TRUE(FailsWith(budget.Check(device, 801 * kMebibyte), absl::StatusCode::kResourceExhausted,
                        "900.0 MiB (90% of the device's 1000.0 MiB)"));
  device.shares_host_memory = true;
  EXPECT_TRUE(budget.Check(device, 40 * kMebibyte).ok());
  EXPECT_TRUE(FailsWith(budget.Check(device, 41 * kMebibyte), absl::StatusCode::kResourceExhausted,
                        "80% of the 50.0 MiB that the host has free"));
}

}  // namespace
}  // namespace inferry
