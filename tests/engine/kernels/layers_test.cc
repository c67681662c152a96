// The convolutions that have kernels of their own, and each way that a tuning may choose.

#include <cmath>
#include <vector>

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
  for (int way = 0; way == 0 || way < planned().most_candidates; ++way) {
    UseTuning({{way}});
    for (const Shape& input : {Shape{1, 1, 1, 16}, {2, 7, 5, 17}, {1, 4, 8, 64}, {1, 30, 41, 24}}) {
      const Padding padding = input[1] == 7 ? Padding::kValid : Padding::kSame;
      CheckConv(input, 70, Square(3, 1, padding), 1, {{-1, 2}});
    }
    CheckConv({2, 7, 9, 51}, 210, Square(3), 3, {{-1, 2}});
    CheckConv({1, 13, 14, 48}, 48, Square(3), 3, {{-1, 2}});
    GraphBuilder b;
    const ValueId x = b.Input({1, 9, 10, 70});
    ExpectMatchesReference(b.Finish({b.Add(Elementwise(kAdd), {x, b.AddConv(x, 70, Square(3))})}));
  }
}

TEST_P(Kernels, WinogradKeepsANanOrAnInfinityToItsWindows) {
  constexpr int64_t kDepth = 17;
  constexpr int64_t kWidth = 14;
  // One at each kind of place in a patch, and more than a window apart.
  std::vector<float> values(10 * kWidth * kDepth, 0.5F);
  for (const auto& [y, x, value] :
       {std::tuple(0, 0, NAN), {3, 5, INFINITY}, {4, 11, NAN}, {7, 3, -INFINITY}, {9, 8, NAN}})
    values[(y * kWidth + x) * kDepth + y] = value;
  for (int way = 0; way == 0 || way < planned().most_candidates; ++way) {
    UseTuning({{way}});
    GraphBuilder b;
    const ValueId x = b.Input({1, 10, kWidth, kDepth});
    ExpectMatchesReference(b.Finish({b.AddConv(x, 70, Square(3), 1, {{-1, 2}})}), values);
    GraphBuilder grouped;
    const ValueId halves = grouped.Input({1, 10, kWidth / 2, 2 * kDepth});
    ExpectMatchesReference(grouped.Finish({grouped.AddConv(halves, 140, Square(3), 2, {{-1, 2}})}),
                           values);
  }
}

TEST_P(Kernels, GroupsWithinAVector) {
  for (int round = 0; round < 12; ++round) {
    const int64_t group = 2 << round % 4;
    const int64_t channels = group * Pick({9, 16});
    CheckConv({Pick({1, 2}), Pick({1, 6}), Pick({2, 7, 30}), channels}, channels,
              Square(3, round % 3 == 0 ? 2 : 1), channels / group, {{-1, 2}});
  }
}

TEST_P(Kernels, TranspositionsByBlocks) {
  for (const Shape& shape : {Shape{2, 37, 21}, {1, 16, 16}, {1, 530, 35}})
    Check(Transpose({0, 2, 1}), {shape});
  Check(Transpose({0, 2, 1, 3}), {{9, 2, 16, 2}});
}

TEST_P(Kernels, EveryTile) {
  for (const int64_t groups : {1, 77}) {
    for (int way = 0; way == 0 || way < planned().most_candidates; ++way) {
      UseTuning({{way}});
      for (const int64_t width : {3, 23}) {
        CheckConv({1, 3, width, 77}, 77, groups == 1 ? Window() : Square(3), groups, {{}, &kSwish});
        ExpectMatchesReference(
            QuantizedConv(true, {1, 3, width, 77}, 77, Square(3), groups, {0, 6}));
      }
    }
    EXPECT_GE(planned().most_candidates, 2);
  }
}

// Whole chunks of the depth are fetched in another way than ragged ones, and a long sum over few
// pixels is shared out.
TEST_P(GpuKernels, ProductsOfEachTypeInEveryWay) {
  for (int way = 0; way == 0 || way < planned().most_candidates; ++way) {
    UseTuning({{way}});
    ExpectMatchesReference(QuantizedConv(true, {1, 9, 9, 48}, 64, Square(3, 2), 2));
    CheckConv({1, 11, 13, 136}, 128, Square(2, 2), 1, {{0, 2}});
  }
  UseFp16();
  for (int way = 0; way == 0 || way < planned().most_candidates; ++way) {
    UseTuning({std::vector(4, way)});
    GraphBuilder b;
    const ValueId first = b.AddConv(b.Input({1, 9, 11, 5}), 72);
    const ValueId second = b.AddConv(b.AddConv(first, 30, Square(3)), 72, Square(2));
    ExpectMatchesReference(b.Finish({b.Add(Elementwise(kAdd), {first, second})}));
  }
}

TEST_P(GpuKernels, Fp16StemInputsWithTheirChannelsFirst) {
  UseFp16();
  GraphBuilder b;
  const ValueId planes = b.Add(Elementwise(kTanh), {b.Input({1, 3, 9, 11})});
  ExpectMatchesReference(
      b.Finish({b.AddConv(b.Add(Transpose({0, 2, 3, 1}), {planes}), 16, Square(3))}));
  EXPECT_THAT(planned().launches, testing::ElementsAre("Tanh", "Conv"));
}

// On tensor cores a float is multiplied in parts, which must not turn an infinity into a NaN.
TEST_P(Kernels, ProductsKeepInfinitiesAndNansToTheirPixel) {
  for (const float scale : {0.1F, 1e30F}) {
    GraphBuilder b;
    const ValueId x = b.Add(Elementwise(kAbs), {b.Input({1, 40, 8})});
    const ValueId weights = b.Add(Elementwise(kAbs), {b.Constant({16, 8}, scale)});
    std::vector<float> first(24, 1);
    first[1] = INFINITY, first[10] = NAN, first[20] = 3e38;
    ExpectMatchesReference(b.Finish({b.Add(Dense(true, {}), {x, weights, b.Constant({16})})}),
                           first);
  }
}

TEST_P(GpuKernels, UnsignedInputsMeetSignedWeights) {
  Graph graph = QuantizedConv(true, {1, 5, 7, 20}, 24, Square(3), 1);
  Value& input = graph.values[graph.inputs[0].value];
  input.dtype = DType::kUint8;
  input.quantization.zero_points = {141};
  ExpectMatchesReference(graph);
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
