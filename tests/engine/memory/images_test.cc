#include "engine/memory/images.h"

#include <random>

#include "engine/memory/memory_plan.h"
#include "engine/ops/normalize.h"
#include "engine/session/model.h"
#include "tests/support/graphs.h"

namespace inferry {
namespace {

TEST(Images, AChainTakesTwoBlocksThatCoverItsTensors) {
  const ImagePlan plan = PlanImages(
      {{{80, 10, 4}, 0, 1}, {{40, 20, 4}, 1, 2}, {{90, 8, 4}, 2, 3}, {{10, 5, 4}, 3, 4}}, 1 << 20);
  EXPECT_EQ(plan.unshared_bytes, (800 + 800 + 720 + 50) * 16);
  EXPECT_EQ(plan.planned_bytes, (90 * 10 + 40 * 20) * 16);
  EXPECT_EQ(plan.places, (std::vector{0, 1, 0, 1}));
}

TEST(Images, TensorsShareABlockOnlyInTurnAndInOneFormat) {
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
  constexpr uint64_t kMostBytes = uint64_t{50} * 50 * 16;
  for (int round = 0; round < 100; ++round) {
    std::vector<ImageLifetime> lifetimes;
    for (int step = 0; step < 30; ++step) {
      const int width = up_to(100);
      lifetimes.push_back(
          {{width, up_to(2500 / width), size_t{1} << (up_to(3) - 1)}, step, step + up_to(4)});
    }
    const ImagePlan plan = PlanImages(lifetimes, kMostBytes);
    uint64_t bytes = 0;
    for (const ImageBlock& block : plan.blocks) bytes += block.bytes();
    EXPECT_EQ(plan.planned_bytes, bytes);
    EXPECT_LT(plan.planned_bytes, plan.unshared_bytes);
    for (size_t i = 0; i < lifetimes.size(); ++i) {
      const ImageBlock& block = plan.blocks[plan.places[i]];
      EXPECT_EQ(block.Covering(lifetimes[i].block).bytes(), block.bytes());
      EXPECT_EQ(block.channel_bytes, lifetimes[i].block.channel_bytes);
      EXPECT_LE(block.bytes(), kMostBytes);
      for (size_t earlier = 0; earlier < i; ++earlier) {
        EXPECT_TRUE(plan.places[earlier] != plan.places[i] ||
                    lifetimes[earlier].last_step < lifetimes[i].first_step);
      }
    }
  }
}

TEST(Images, ATensorPastTheLimitsOrReadByAnotherKernelUsesABuffer) {
  GraphBuilder b;
  const ValueId large = b.AddConv(b.Input({1, 10, 12, 3}), 9);  // 36 by 10.
  const ValueId small = b.AddConv(large, 5, Square(3, 2));      // 12 by 5.
  const Model model = Must(
      PrepareModel(b.Finish({b.Add(Normalize(Normalize::Kind::kSoftmax), {b.AddConv(small, 4)})})));
  const auto in_images = [&](int64_t items, int64_t width, int64_t height) {
    const MemoryPlan plan =
        Must(PlanMemory(model.graph, model.signature, {items, {{1, 10, 12, 3}}},
                        {.max_image_width = width, .max_image_height = height}));
    EXPECT_EQ(plan.images.places.size() + plan.arena.places.size(), 3);
    return plan.images.places.size();
  };
  EXPECT_EQ(in_images(1, 36, 10), 2);
  EXPECT_EQ(in_images(1, 35, 10), 1);
  EXPECT_EQ(in_images(2, 36, 10), 1);
  EXPECT_EQ(in_images(3, 36, 10), 0);
}

}  // namespace
}  // namespace inferry
