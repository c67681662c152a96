#include "server/servable/stage_queue.h"

#include <map>
#include <string>

#include "gtest/gtest.h"

namespace inferry {
namespace {

TEST(StageQueue, ALightCallerNeverWaitsForAFlood) {
  StageQueue queue(2);
  for (int i = 0; i < 9; ++i) queue.Push({"uploads"});
  EXPECT_TRUE(queue.Start() && queue.Start());
  EXPECT_FALSE(queue.Start());
  queue.Push({"camera"});
  EXPECT_EQ(queue.Start()->owner, "camera");
}

TEST(StageQueue, OwnersShareTheTimeWhateverTheirJobsCost) {
  StageQueue queue(1);
  std::map<std::string, int> counts;
  for (int i = 0; i < 200; ++i) queue.Push({i % 2 == 0 ? "slow" : "quick"});
  for (int i = 0; i < 55; ++i) {
    const std::string owner = queue.Start()->owner;
    ++counts[owner];
    queue.End(owner, std::chrono::milliseconds(owner == "slow" ? 100 : 10));
  }
  EXPECT_EQ(counts["slow"], 5);
}

TEST(StageQueue, PrioritiesHoldWithinAndAcrossOwners) {
  StageQueue queue(3);
  for (const auto& [owner, priority] : {std::pair("a", 3), {"a", 2}, {"b", 1}})
    queue.Push({.owner = owner, .priority = static_cast<uint64_t>(priority)});
  for (const uint64_t priority : {1, 2, 3}) EXPECT_EQ(queue.Start()->priority, priority);
}

}  // namespace
}  // namespace inferry
