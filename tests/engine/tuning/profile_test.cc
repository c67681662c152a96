#include "engine/tuning/profile.h"

#include "gtest/gtest.h"

namespace inferry {
namespace {

TEST(Quantile, RunsFromTheSmallestToTheLargest) {
  const std::vector values = {30, 10, 50, 20, 40};
  EXPECT_EQ(Quantile(values, 0), 10);
  EXPECT_EQ(Quantile(values, 0.5), 30);
  EXPECT_EQ(Quantile(values, 1), 50);
}

}  // namespace
}  // namespace inferry
