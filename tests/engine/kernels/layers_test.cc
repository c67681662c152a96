// The convolutions that have kernels of their own, and each way that a tuning may choose.

#include "engine/ops/elementwise.h"
#include "engine/ops/rearrange.h"
#include "tests/engine/kernels/harness.h"

namespace inferry {
namespace {

TEST_P(Kernels, Pictures) {
  for (int round = 0; round < 40; ++round) {
    const bool planar = round % 2 == 0;
    const int64_t depth = planar ? Pick({2, 3, 4}) : 3;
    const Window window = {{Pick({1, 3, 7, 16}), Pick({1, 2}), Pick({1, 2})},
                           {Pick({1, 3, 7}), 2, Pick({1, 2})},
                           Padding::kSame};
    const Shape picture = {Pick({1, 2}), Pick({2, 9}), Pick({2, 5, 33, 700}), depth};
    GraphBuilder b;
    const ValueId input =
        planar ? b.Add(Transpose({0, 2, 3, 1}), {b.Input(Permuted(picture, {0, 3, 1, 2}))})
               : b.Input(picture);
    ExpectMatchesReference(
        b.Finish({b.AddConv(input, round % 4 < 2 ? 3 : 70, window, 1, {{0, 2}})}));
    EXPECT_THAT(planned().launches, testing::ElementsAre("Conv"));
  }
}

// Both sizes of patch and the plain way, with patches that stick out and blocks that cross images.
TEST_P(Kernels, Winograd) {
  for (int way = 0; way == 0 || way < planned().most_ways; ++way) {
    UseTuning({{way}});
    for (const Shape& input : {Shape{1, 1, 1, 16}, {2, 7, 5, 17}, {1, 4, 8, 64}, {1, 30, 41, 24}}) {
      const Padding padding = input[1] == 7 ? Padding::kValid : Padding::kSame;
      CheckConv(input, 70, Square(3, 1, padding), 1, {{-1, 2}});
    }
    GraphBuilder b;
    const ValueId x = b.Input({1, 9, 10, 70});
    ExpectMatchesReference(b.Finish({b.Add(Elementwise(kAdd), {x, b.AddConv(x, 70, Square(3))})}));
  }
}

TEST_P(Kernels, EveryTile) {
  for (const int64_t groups : {1, 77}) {
    for (int way = 0; way == 0 || way < planned().most_ways; ++way) {
      UseTuning({{way}});
      for (const int64_t width : {3, 23}) {
        CheckConv({1, 3, width, 77}, 77, groups == 1 ? Window() : Square(3), groups, {{}, &kSwish});
        ExpectMatchesReference(
            QuantizedConv(true, {1, 3, width, 77}, 77, Square(3), groups, {0, 6}));
      }
    }
    EXPECT_GE(planned().most_ways, 2);
  }
}

TEST_P(Kernels, ResidualsThatAreNarrowOrComeLast) {
  for (const Epilogue& epilogue :
       {Epilogue{{0, 2}}, {{}, &kSwish, true}, {{-1, 2}, &kHardSwish, true}}) {
    for (const int64_t residual_channels : {1, 19, 35}) {
      GraphBuilder b;
      ExpectMatchesReference(b.Finish({b.Add(
          Conv({}, 1, epilogue), {b.Input({1, 5, 9, 7}), b.Constant({35, 1, 1, 7}, 0.4),
                                  b.Constant({35}), b.Input({1, 5, 9, residual_channels})})}));
    }
  }
}

}  // namespace
}  // namespace inferry
