// Each kernel in its main forms, on tensors so small that a simulator gets through them. Other
// drivers run these in every test run, and Oclgrind watches their memory accesses.
#include "engine/import/graph_writer.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/gather.h"
#include "engine/ops/grid_sample.h"
#include "engine/ops/matmul.h"
#include "engine/ops/normalize.h"
#include "engine/ops/overlap_add.h"
#include "engine/ops/pool.h"
#include "engine/ops/ranking.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/recurrent.h"
#include "engine/ops/reduce.h"
#include "engine/tuning/verify.h"
#include "tests/engine/kernels/harness.h"

namespace inferry {
namespace {

constexpr Epilogue kBounded = {{-1, 1}};

Graph SmallNetwork(int64_t channels) {
  GraphBuilder b;
  const ValueId picture = b.Add(Transpose({0, 2, 3, 1}), {b.Input({1, 3, 10, 13})});
  const ValueId first = b.AddConv(picture, channels, Square(3, 2), 1, {{}, &kSwish});
  const ValueId mixed = b.AddConv(first, channels, Square(3), channels, kBounded);
  const ValueId block = b.Add(Elementwise(kAdd), {first, b.AddConv(mixed, channels)});
  const ValueId gate = b.Add(Reduce(Reduce::Kind::kMean, 0b0110, true), {block});
  const ValueId pooled = b.Add(Pool(Pool::Kind::kMax, Square(3, 2), {}),
                               {b.Add(Elementwise(kMultiply), {block, gate})});
  const ValueId large = b.Add(OverlapAdd(Square(3, 2, Padding::kValid), kDynamic, kDynamic, {}),
                              {b.AddConv(pooled, int64_t{3} * 3 * 4), b.Constant({4})});
  const ValueId resized = b.Add(ResizeTo(3, 4, Resize::Method::kLinear), {large});
  const ValueId joined =
      b.Add(Concat(3), {b.AddConv(resized, 4, Square(2), 2), b.AddConv(pooled, 5)});
  return b.Finish({b.Add(Normalize(Normalize::Kind::kSoftmax), {joined})});
}

TEST_P(Kernels, SmallNetworks) {
  UseItems(2);
  for (const int64_t channels : {7, 24}) {
    ExpectMatchesReference(SmallNetwork(channels));
    EXPECT_EQ(planned().values_in_images >= 8, GetParam().options.storage == StorageKind::kImage);
  }
}

// Loads that run past these would meet the next tensor at once.
TEST_P(Kernels, SmallTensorsThatFillTheirMemory) {
  UseItems(1);
  GraphBuilder b;
  ValueId x = b.Input({1, 32, 32, 2});
  for (int i = 0; i < 2; ++i) x = b.Add(Normalize(Normalize::Kind::kSoftmax), {x});
  ExpectMatchesReference(b.Finish({b.Add(Pool(Pool::Kind::kMax, Square(1), {}), {x})}));
  Check(Normalize(Normalize::Kind::kSoftmax), {{1024, 2}});
}

TEST_P(GpuKernels, SmallNetworksInFp16) {
  UseItems(2);
  UseFp16();
  for (const int64_t channels : {7, 24}) ExpectMatchesReference(SmallNetwork(channels));
}

TEST_P(GpuKernels, EachLayerInFp16IsRoundedOnce) {
  UseFp16();
  std::mt19937 random(1);
  for (const int64_t channels : {7, 24}) {
    int halves = 0;
    for (const LayerResult& layer :
         Must(VerifyLayers(device(), Prepare(SmallNetwork(channels)),
                           {{"v0", RandomTensor({1, 3, 10, 13}, random)}}))) {
      EXPECT_TRUE(layer.difference.ok()) << layer.op << " is off by " << layer.difference.error;
      halves += layer.output.tensor.dtype() == DType::kFloat16 ? 1 : 0;
    }
    EXPECT_GE(halves, 12);
  }
}

TEST_P(Kernels, SmallLayersInEveryWay) {
  UseItems(1);
  for (int way = 0; way == 0 || way < planned().most_candidates; ++way) {
    UseTuning({{way}});
    CheckConv({1, 5, 9, 6}, 6, Square(3, 1 + way % 2), 6);
    CheckConv({1, 5, 7, 17}, 26, Square(3));
  }
  UseTuning({});
  CheckConv({1, 1, 1, 530}, 5, {});
}

TEST_P(Kernels, SmallQuantizedLayers) {
  UseItems(1);
  ExpectMatchesReference(QuantizedConv(true, {1, 5, 7, 5}, 26, Square(2), 1));
  ExpectMatchesReference(QuantizedConv(false, {1, 4, 6, 7}, 7, Square(3), 7));
  CheckTyped(Elementwise(kAdd), {{1, 2, 3, 7}, {7}}, Int8(), Int8(0.03));
  CheckTyped(Pool(Pool::Kind::kAverage, Square(3, 2), {}), {{1, 4, 5, 7}}, Uint8(), Uint8());
}

TEST_P(Kernels, SmallFolds) {
  UseItems(2);
  Check(Reduce(Reduce::Kind::kSum, 0b010, false), {{2, 70, 5}});
  CheckTyped(Reduce(Reduce::Kind::kMax, 0b10, false), {{3, 70}}, {DType::kInt32}, {DType::kInt32});
  Check(Normalize(Normalize::Kind::kLogSoftmax), {{2, 70}});
  Check(Pool(Pool::Kind::kAverage, Square(9, 9), {}), {{1, 9, 10, 5}});
  CheckTyped(Pool(Pool::Kind::kMaxPosition, Square(9, 9), {}), {{1, 9, 10, 3}}, {},
             {DType::kInt64});
  CheckTyped(ArgExtreme(1, true), {{3, 70}}, {}, {DType::kInt64});
  CheckTyped(TopIndices(5), {{2, 21}}, Int8(), {DType::kInt32});
  Check(MatMul(), {{2, 5, 7}, {7, 6}});
}

TEST_P(Kernels, SmallOthers) {
  UseItems(2);
  CheckTyped(Transpose({2, 0, 1}), {{2, 3, 5}}, Uint8(), Uint8());
  CheckTyped(Elementwise(kFloorDivide), {{7}, {7}}, {DType::kInt64}, {DType::kInt64});
  Check(GridSample(GridSample::Method{1}, GridSample::Outside{0}, false),
        {{1, 3, 4, 5}, {1, 2, 3, 2}});
  GraphBuilder gathering;
  ExpectMatchesReference(gathering.Finish({gathering.Add(
      Gather::AlongAxis(0, 0), {gathering.Input({8, 5}), gathering.Input({7}, {DType::kInt64})})}));
  GraphBuilder counting;
  const ValueId list = counting.Input({1, kDynamic});
  ExpectMatchesReference(counting.Finish({Must(GraphWriter(counting.graph()).ShapeOf(list))}), {},
                         {{1, 7}});
  for (const Recurrent::Cell cell : {Recurrent::Cell::kGru, Recurrent::Cell::kLstm}) {
    const Recurrent op(cell, Recurrent::Direction::kBoth, kTanh, {});
    GraphBuilder b;
    const ValueId first =
        b.Add(op, {b.Input({3, 2, 2 * op.gates() * 5}), b.Constant({2, 5, op.gates() * 5}, 0.1F),
                   b.Constant({2, 15}), b.Input({2, 2, 5}), b.Constant({2, 1, 5}),
                   b.Input({2}, {DType::kInt32})});
    ExpectMatchesReference(b.Finish({first, first + 1, first + 2}));
  }
}

// llvmpipe ends a work-item's loops after 65,535 turns in all, without an error.
TEST_P(Kernels, LongFolds) {
  UseItems(1);
  constexpr int64_t kLong = 300'001;
  Check(Reduce(Reduce::Kind::kMean, 0b01, false), {{kLong, 2}});
  Check(Reduce(Reduce::Kind::kMax, 0b1, false), {{kLong}}, {-9});
  Check(Normalize(Normalize::Kind::kLogSoftmax), {{1, kLong}});
  CheckTyped(ArgExtreme(0, true), {{kLong}}, {}, {DType::kInt32});
  CheckTyped(TopIndices(100), {{kLong}}, {}, {DType::kInt32});
  Check(Pool(Pool::Kind::kAverage, Square(300, 300), {}), {{1, 300, 300, 2}});
  Resize shrink = ResizeTo(1, 1, Resize::Method::kLinear);
  shrink.options.antialias = true;
  Check(shrink, {{1, 300, 300, 1}});
  GraphBuilder b;
  const ValueId x = b.Input({1, kLong});
  const ValueId scaled = b.Add(Elementwise(kMultiply), {x, b.Constant({1}, 1e-4F)});
  ExpectMatchesReference(
      b.Finish({b.Add(Dense(false, {}), {x, b.Constant({3, kLong}, 1e-4F), b.Constant({3})}),
                b.Add(MatMul(), {scaled, b.Input({kLong, 2})})}));
}

}  // namespace
}  // namespace inferry
