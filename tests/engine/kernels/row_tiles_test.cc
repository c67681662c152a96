// Layers that run in bands of rows, and tensors that lie in one another.

#include <algorithm>
#include <iterator>
#include <string>
#include <vector>

#include "engine/ops/elementwise.h"
#include "engine/ops/overlap_add.h"
#include "engine/ops/pool.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reduce.h"
#include "engine/ops/reshape.h"
#include "tests/engine/kernels/harness.h"

namespace inferry {
namespace {

using testing::Contains;
using testing::HasSubstr;

constexpr Epilogue kBounded = {{-1, 1}};

// Every kind of layer that goes by rows, with branches, and with outputs from the middle.
Graph ManyLayers(int64_t stride, int64_t dilation) {
  GraphBuilder b;
  const ValueId first = b.AddConv(b.Input({1, kDynamic, 40, 3}), 20, Square(3), 1, kBounded);
  const ValueId wide = b.AddConv(first, 40, {}, 1, kBounded);
  const ValueId mixed = b.AddConv(wide, 40, Square(3, 1, Padding::kSame, dilation), 40, kBounded);
  const ValueId block = b.Add(Elementwise(kAdd), {first, b.AddConv(mixed, 20)});
  const ValueId pooled = b.Add(Pool(Pool::Kind::kMax, Square(3), {}), {block});
  const ValueId both = b.Add(Concat(3), {pooled, b.Add(Elementwise(kMultiply), {block, first})});
  const ValueId small = b.AddConv(both, 40, Square(3, stride, Padding::kValid), 40, kBounded);
  const ValueId patches =
      b.AddConv(b.Add(Slice(3, {3, 23}), {small}), int64_t{3} * 3 * 4, {}, 1, kBounded);
  const ValueId large =
      b.Add(OverlapAdd(Square(3, 2, Padding::kValid), kDynamic, kDynamic, {-1, 1}),
            {patches, b.Constant({4})});
  const ValueId resized = b.Add(ResizeTo(70, 50, Resize::Method::kLinear), {large});
  const ValueId gate = b.Add(Reduce(Reduce::Kind::kMean, 0b0110, true), {resized});
  return b.Finish(
      {mixed, b.AddConv(b.Add(Elementwise(kMultiply), {gate, resized}), 20, Square(2, 2))});
}

TEST_P(Kernels, BandsOfEveryLayer) {
  int banded = 0;
  std::vector<std::string> chains;
  for (int round = 0; round < 24; ++round) {
    UseItems(static_cast<int>(Pick({1, 1, 2, 3})));
    UseTuning({.cache_percent = static_cast<int>(Pick({6, 12, 25, 50}))});
    ExpectMatchesReference(ManyLayers(1 + round % 2, 1 + round % 2), {},
                           {{1, Pick({5, 31, 64, 97}), 40, 3}});
    banded += planned().banded_values;
    std::ranges::copy_if(
        planned().launches, std::back_inserter(chains),
        [](const std::string& names) { return names.find(' ') != std::string::npos; });
  }
  if (!GetParam().is_cpu) {
    EXPECT_EQ(banded, 0);
    return;
  }
  EXPECT_GT(banded, 50);
  for (const char* name :
       {"Conv Conv", "MaxPool", "Multiply", "Concat", "Slice", "OverlapAdd", "Bilinear"})
    EXPECT_THAT(chains, Contains(HasSubstr(name)));
}

// An alias has other rows than its memory, and a flipped image needs its last row first.
TEST_P(Kernels, BandsWaitForRowsThatComeInAnotherOrder) {
  UseItems(1);
  UseTuning({.cache_percent = 25});
  GraphBuilder b;
  ValueId x = b.AddConv(b.Input({1, 48, 32, 20}), 20, {}, 1, kBounded);
  x = b.AddConv(b.Add(Reshape({1, 32, 48, 20}), {x}), 20, Square(3), 20, kBounded);
  x = b.AddConv(b.Add(Slice(1, {.step = -1}), {x}), 20, {}, 1, kBounded);
  Resize flip = ResizeTo(32, 48, Resize::Method::kNearest);
  flip.options.locate = [](int64_t position, int64_t size, const Resize::Axis& /*axis*/) {
    return static_cast<float>(size - 1 - position);
  };
  ExpectMatchesReference(b.Finish({b.AddConv(b.Add(flip, {x}), 20)}));
}

// The slice lies in the first layer's memory, but has rows of another length.
TEST_P(Kernels, BandsLeaveAReshapedTensorWhole) {
  UseItems(1);
  for (const int64_t scale : {1, 8}) {
    UseTuning({.cache_percent = scale == 1 ? 100 : 12});
    GraphBuilder b;
    const ValueId x = b.Add(Elementwise(kAbs), {b.Input({1, 4, 8 * scale, 16})});
    const ValueId part = b.Add(Slice(3, {0, 8}), {b.Add(Reshape({1, 8, 4 * scale, 16}), {x})});
    const Pool pool(Pool::Kind::kAverage, {{5, 1, 1, 0, 4}}, {});
    ExpectMatchesReference(b.Finish({b.Add(pool, {part})}));
    EXPECT_EQ(planned().banded_values, 0);
  }
}

TEST_P(Kernels, ChannelsAreJoinedAndSplitWithoutCopies) {
  UseTuning({.cache_percent = 0});
  GraphBuilder b;
  const ValueId x = b.AddConv(b.Input({1, 9, 11, 6}), 37, {}, 1, kBounded);
  const ValueId left = b.Add(Slice(3, {0, 20}), {x});
  const ValueId right = b.Add(Slice(3, {20, 37}), {x});
  const ValueId mixed = b.AddConv(left, 20, Square(3), 20, kBounded);
  const ValueId inner = b.Add(
      Concat(3), {b.AddConv(right, 3, Square(2)), b.AddConv(right, 18, Square(3), 1, kBounded)});
  const ValueId pooled = b.Add(Pool(Pool::Kind::kAverage, Square(3), {}), {mixed});
  const ValueId resized = b.Add(ResizeTo(9, 11, Resize::Method::kLinear), {right});
  const ValueId sum = b.Add(Elementwise(kAdd), {mixed, b.AddConv(inner, 20)});
  ExpectMatchesReference(b.Finish({b.Add(Concat(3), {mixed, inner, pooled, resized, sum})}));
  // Grid kernels want pieces to start at a slice.
  EXPECT_EQ(std::ranges::count(planned().launches, "Concat") > 0, !GetParam().is_cpu);
  EXPECT_EQ(std::ranges::count(planned().launches, "Slice") > 0, !GetParam().is_cpu);
}

TEST_P(Kernels, WholeSlicesOfChannelsAreJoinedAndSplitWithoutCopies) {
  GraphBuilder b;
  const ValueId x = b.AddConv(b.Input({1, 9, 11, 6}), 36, {}, 1, kBounded);
  const ValueId mixed = b.AddConv(b.Add(Slice(3, {0, 20}), {x}), 20, Square(3), 20, kBounded);
  const ValueId right = b.Add(Slice(3, {20, 36}), {x});
  const ValueId pooled = b.Add(Pool(Pool::Kind::kAverage, Square(3), {}), {right});
  const ValueId resized = b.Add(ResizeTo(9, 11, Resize::Method::kLinear), {right});
  const ValueId joined =
      b.Add(Concat(3), {mixed, b.AddConv(right, 16, Square(3)), pooled, resized});
  UseTuning({.cache_percent = 0});
  ExpectMatchesReference(b.Finish({b.AddConv(joined, 8)}));
  EXPECT_EQ(planned().launches.size(), GetParam().leaves_pieces_in_place() ? 6 : 9);
}

TEST_P(Kernels, PiecesThatCannotStayInPlaceAreCopied) {
  UseTuning({.cache_percent = 0});
  for (const int items : {1, 2}) {
    UseItems(items);
    GraphBuilder b;
    const ValueId x = b.Input({1, 4, 5, 20});
    const ValueId twice = b.AddConv(x, 20);
    const ValueId output = b.AddConv(x, 20);
    const ValueId joined =
        b.Add(Concat(3), {x, twice, b.Add(Slice(3, {2, 9}), {twice}), twice, output});
    ExpectMatchesReference(b.Finish({output, joined, b.Add(Concat(1), {twice, x})}));

    // Rows are one run of memory only in a batch of one.
    const ValueId rows = b.Add(Concat(1), {b.AddConv(x, 20), b.AddConv(x, 20)});
    ExpectMatchesReference(b.Finish({b.AddConv(b.Add(Slice(1, {3, 6}), {rows}), 20)}));
    EXPECT_EQ(planned().launches.size(), items == 1 && GetParam().leaves_pieces_in_place() ? 3 : 5);
  }
}

}  // namespace
}  // namespace inferry
