#include "engine/graph/interpreter.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/normalize.h"
#include "engine/ops/ranking.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reshape.h"
#include "engine/passes/passes.h"
#include "engine/tuning/verify.h"
#include "tests/support/graphs.h"

namespace inferry {
namespace {

std::vector<ValueId> Fp16ValuesOf(Graph graph) {
  StoreInFp16(graph);
  std::vector<ValueId> halves;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (graph.values[id].dtype == DType::kFloat16) halves.push_back(id);
  }
  return halves;
}

ValueId WeightsOfLast(GraphBuilder& b) { return b.graph().nodes.back().inputs[kWeightsInput]; }

TEST(StoreInFp16, RoundsWeightsAndActivationsAndNothingElse) {
  GraphBuilder b;
  const ValueId first = b.AddConv(b.Input({1, 4, 4, 3}), 8);
  const ValueId weights = WeightsOfLast(b);
  const ValueId shifted = b.Add(Elementwise(kAdd), {first, b.Constant({8})});
  const ValueId last = b.AddConv(shifted, 4);
  const Graph graph = b.Finish({last});
  EXPECT_THAT(Fp16ValuesOf(graph),
              testing::UnorderedElementsAre(weights, first, shifted, WeightsOfLast(b)));

  Graph halved = graph;
  StoreInFp16(halved);
  std::mt19937 random(1);
  const Tensor input = RandomTensor({1, 4, 4, 3}, random);
  const double error =
      Compare(Must(Interpret(halved, {input}))[0], Must(Interpret(graph, {input}))[0], {}).error;
  EXPECT_GT(error, 1e-5);
  EXPECT_LT(error, 2e-3);
}

TEST(StoreInFp16, LeavesWhatIsOnlyMovedToAnOutputOrRanked) {
  GraphBuilder b;
  const ValueId x = b.Input({2, 6});
  const ValueId inner = b.Add(Elementwise(kTanh), {x});
  const ValueId turned = b.Add(Transpose({1, 0}), {inner});
  const ValueId moved = b.Add(Reshape({12}), {b.Add(Elementwise(kExp), {turned})});
  const ValueId ranked =
      b.Add(ArgExtreme(1, true), {b.Add(Elementwise(kAbs), {x})}, {{DType::kInt32}});
  EXPECT_THAT(Fp16ValuesOf(b.Finish({moved, ranked})), testing::ElementsAre(inner, turned));
}

TEST(StoreInFp16, LeavesArithmeticOnIndices) {
  GraphBuilder b;
  const ValueId index =
      b.Add(Elementwise(kIdentity), {b.Input({4}, {DType::kInt32})}, {ElementType()});
  const ValueId angle =
      b.Add(Elementwise(kSin), {b.Add(Elementwise(kMultiply), {index, b.Constant({4})})});
  const ValueId sum = b.Add(Elementwise(kAdd), {angle, b.Input({4})});
  const ValueId scaled = b.Add(Elementwise(kDivide), {b.Input({4}), b.Constant({4})});
  const ValueId row =
      b.Add(Elementwise(kIdentity), {b.Add(Elementwise(kFloor), {scaled})}, {{DType::kInt32}});
  EXPECT_THAT(Fp16ValuesOf(b.Finish({b.Add(Elementwise(kTanh), {sum}), row})),
              testing::ElementsAre(sum));
}

TEST(StoreInFp16, LeavesWhatFeedsAQuantizedLayer) {
  GraphBuilder b;
  const ValueId spectrum = b.Add(Elementwise(kAbs), {b.AddConv(b.Input({1, 4, 4, 3}), 8)});
  const ValueId bytes = b.Add(Elementwise(kIdentity), {spectrum}, {Int8()});
  const ValueId after = b.Add(Elementwise(kIdentity), {bytes}, {ElementType()});
  EXPECT_THAT(Fp16ValuesOf(b.Finish({b.Add(Elementwise(kTanh), {after})})),
              testing::ElementsAre(after));
}

TEST(StoreInFp16, LeavesAMaskFiniteUpToItsSoftmax) {
  GraphBuilder b;
  const ValueId mask = b.Add(Elementwise(kMultiply),
                             {b.Input({4}), b.graph().AddConstant("", FloatTensor({1}, {-1e9}))});
  const ValueId weights =
      b.Add(Normalize(Normalize::Kind::kSoftmax), {b.Add(Elementwise(kAdd), {mask, b.Input({4})})});
  EXPECT_THAT(Fp16ValuesOf(b.Finish({b.Add(Elementwise(kTanh), {weights})})),
              testing::ElementsAre(weights));
}

TEST(StoreInFp16, LeavesConstantsThatWouldOverflow) {
  for (const float value : {65504.0F, 7e4F}) {
    GraphBuilder b;
    const ValueId joined = b.Add(Concat(0), {b.Add(Elementwise(kAbs), {b.Input({3})}),
                                             b.graph().AddConstant("", FloatTensor({1}, {value}))});
    EXPECT_EQ(Fp16ValuesOf(b.Finish({b.Add(Elementwise(kNegate), {joined})})).size(),
              value < 7e4F ? 3 : 0);
  }
}

}  // namespace
}  // namespace inferry
