#include "engine/memory/arena_planner.h"

#include <random>
#include <vector>

#include "tests/support/status.h"

namespace inferry {
namespace {

TEST(ArenaPlanner, AChainNeedsOnlyItsLargestPair) {
  const ArenaPlan plan =
      Must(PlanArena({{300, 0, 1}, {500, 1, 2}, {200, 2, 3}, {400, 3, 4}}, 10000));
  EXPECT_EQ(plan.unshared_bytes, 1400);
  EXPECT_EQ(plan.lower_bound_bytes, 800);
  EXPECT_EQ(plan.planned_bytes, 800);
}

TEST(ArenaPlanner, RefusesABlockThatNoBufferHolds) {
  EXPECT_TRUE(
      FailsWith(PlanArena({{101, 0, 0}}, 100), absl::StatusCode::kResourceExhausted, "101 bytes"));
}

TEST(ArenaPlanner, LiveBlocksNeverOverlapOrLeaveTheirBuffer) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const size_t stretch = 1 + round % 3 * 12;
    std::vector<Lifetime> blocks(1 + random() % 60);
    for (Lifetime& block : blocks) {
      const int first = static_cast<int>(random() % (40 * stretch));
      block = {1 + random() % 1000, first, first + static_cast<int>(random() % (10 * stretch))};
    }
    const size_t capacity = round % 2 == 0 ? 1500 : 1000000;
    const ArenaPlan plan = Must(PlanArena(blocks, capacity));
    ASSERT_GE(plan.planned_bytes, plan.lower_bound_bytes);
    for (size_t i = 0; i < blocks.size(); ++i) {
      const ArenaPlace& a = plan.places[i];
      ASSERT_LE(a.offset + blocks[i].bytes, plan.buffer_bytes[a.buffer]);
      ASSERT_LE(plan.buffer_bytes[a.buffer], capacity);
      for (size_t j = 0; j < i; ++j) {
        const ArenaPlace& b = plan.places[j];
        const bool same_time = blocks[i].first_step <= blocks[j].last_step &&
                               blocks[j].first_step <= blocks[i].last_step;
        const bool same_bytes = a.buffer == b.buffer && a.offset < b.offset + blocks[j].bytes &&
                                b.offset < a.offset + blocks[i].bytes;
        ASSERT_FALSE(same_time && same_bytes) << "round " << round;
      }
    }
  }
}

}  // namespace
}  // namespace inferry
