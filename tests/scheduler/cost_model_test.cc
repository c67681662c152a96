#include "scheduler/policy/cost_model.h"

#include <cmath>
#include <random>

#include "gtest/gtest.h"
#include "tests/scheduler/lines.h"

namespace inferry {
namespace {

double Ms(Duration duration) { return Seconds(duration) * 1000; }

// Batches run back to back, each up to 10% faster or slower than it should be.
class Learning : public testing::Test {
 protected:
  void Run(int64_t work, double ms) {
    const Duration took =
        FromSeconds(ms / 1000 * (0.9 + 0.2 * static_cast<double>(dice_() % 1000) / 1000));
    now_ += took;
    cost_.Observe(work, took, now_);
  }
  void Learn(double fixed_ms, double item_ms) {
    for (int i = 0; i < 200; ++i) {
      const int items = 1 + static_cast<int>(dice_() % 8);
      Run(int64_t{1000} * items, fixed_ms + item_ms * items);
    }
  }

  std::mt19937 dice_;
  TimePoint now_ = kStart;
  CostModel cost_{1000, FromSeconds(0.010), kStart};
};

TEST_F(Learning, FindsALargeFixedPartAndKeepsItThroughBatchesOfOneSize) {
  Learn(8, 2);
  EXPECT_NEAR(Ms(cost_.fixed()), 8, 1);
  EXPECT_NEAR(Ms(cost_.PerWork(1000)), 2, 0.3);
  for (int i = 0; i < 5000; ++i) Run(1000, 10);
  EXPECT_NEAR(Ms(cost_.Expected(8000)), 24, 4);
}

TEST_F(Learning, FindsThatThereIsNoFixedPart) {
  Learn(0, 10);
  EXPECT_LT(Ms(cost_.fixed()), 1);
  EXPECT_NEAR(Ms(cost_.Expected(8000)), 80, 6);
}

TEST_F(Learning, FindsThatThereIsNothingElse) {
  Learn(10, 0);
  EXPECT_NEAR(Ms(cost_.Expected(1000)), 10, 1);
  EXPECT_NEAR(Ms(cost_.Expected(8000)), 10, 1);
}

TEST_F(Learning, OneStallCountsForLittleAndTwoAreBelieved) {
  Learn(2, 8);
  Run(1000, 2000);
  EXPECT_LT(Ms(cost_.Expected(1000)), 13);
  Run(1000, 10);
  Run(1000, 200);
  Run(1000, 200);
  EXPECT_NEAR(Ms(cost_.Expected(1000)), 200, 25);
  Run(1000, 10);
  EXPECT_NEAR(Ms(cost_.Expected(1000)), 10, 1.5);
}

TEST_F(Learning, FollowsAThrottledCpu) {
  Learn(2, 8);
  for (int i = 0; i < 12; ++i) Run(1000, 14);
  EXPECT_NEAR(Ms(cost_.Expected(1000)), 14, 1);
}

TEST_F(Learning, BoundsHoldForSizesFarFromThoseSeen) {
  // The truth may be all fixed, or all in proportion, or grow faster than that.
  EXPECT_LE(Ms(cost_.AtLeast(1000000)), 10);
  EXPECT_LE(Ms(cost_.AtLeast(10)), 0.1);
  EXPECT_GE(Ms(cost_.Likely(10)), 10);
  EXPECT_GE(Ms(cost_.Likely(1000000)), 10000);
  EXPECT_GE(Ms(cost_.AtMost(1000000)), 40000);
  Run(1000000, 20);
  Run(1000000, 20);
  EXPECT_NEAR(Ms(cost_.Expected(1000000)), 20, 3);
}

TEST_F(Learning, WildTimesLeaveItSane) {
  for (int i = 0; i < 20000; ++i) {
    const int64_t work = int64_t{1} << (dice_() % 32);
    Run(work, i % 7 == 0 ? 0 : std::pow(10, static_cast<double>(dice_() % 9) - 3));
    ASSERT_GE(cost_.fixed(), Duration());
    ASSERT_GE(cost_.PerWork(work), Duration());
    ASSERT_LE(cost_.AtLeast(work), cost_.AtMost(work));
  }
  Learn(8, 2);
  EXPECT_NEAR(Ms(cost_.Expected(4000)), 16, 3);
}

}  // namespace
}  // namespace inferry
