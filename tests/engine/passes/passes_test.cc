#include "engine/passes/passes.h"

#include <string>
#include <vector>

#include "engine/graph/interpreter.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/normalize.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reduce.h"
#include "engine/ops/reshape.h"
#include "tests/support/graphs.h"

namespace inferry {
namespace {

using testing::ElementsAre;

// The operators that are left after all passes, which must not have changed the outputs.
std::vector<std::string> Prepared(const Graph& graph) {
  const Model model = Must(PrepareModel(graph));
  std::mt19937 random(1);
  std::vector<Tensor> inputs;
  const BatchShape sample = Must(SampleBatch(model));
  for (const Shape& shape : sample.inputs)
    inputs.push_back(RandomTensor(StackedShape(model.signature, shape, sample.items), random));
  const std::vector<Tensor> before = Must(Interpret(graph, inputs));
  const std::vector<Tensor> after = Must(Interpret(model.graph, inputs));
  for (size_t i = 0; i < before.size(); ++i) EXPECT_TRUE(IsClose(after[i], before[i]));
  std::vector<std::string> names;
  names.reserve(model.graph.nodes.size());
  for (const Node& node : model.graph.nodes) names.emplace_back(node.op->name());
  return names;
}

TEST(Fusion, TakesAResidualAClampAndAFunction) {
  GraphBuilder b;
  const ValueId x = b.Input({1, 3, 3, 4});
  const ValueId sum = b.Add(Elementwise(kAdd), {x, b.AddConv(x, 4)});
  const ValueId clamped = b.Add(Elementwise(kIdentity, {-1, 1}), {sum});
  EXPECT_THAT(Prepared(b.Finish({b.Add(Elementwise(kLogistic), {clamped})})), ElementsAre("Conv"));
}

TEST(Fusion, WaitsForAResidualThatIsComputedLater) {
  GraphBuilder b;
  const ValueId x = b.Input({1, 3, 3, 4});
  const ValueId first = b.AddConv(x, 4);
  const ValueId second = b.Add(Normalize(Normalize::Kind::kSoftmax, 1), {x});
  EXPECT_THAT(Prepared(b.Finish({b.Add(Elementwise(kAdd), {first, second})})),
              ElementsAre("Softmax", "Conv"));
}

TEST(Fusion, DeclinesWhereItWouldChangeTheResult) {
  GraphBuilder b;
  const ValueId x = b.Input({1, 3, 3, 4});
  const ValueId also_output = b.AddConv(x, 4);
  const ValueId clamped = b.AddConv(x, 4, {}, 1, {{0, 6}});
  const ValueId broadcast = b.Add(Reduce(Reduce::Kind::kMean, 0b0110, true), {x});
  const Graph graph = b.Finish({also_output, b.Add(Elementwise(kTanh), {also_output}),
                                b.Add(Elementwise(kAdd), {clamped, x}),
                                b.Add(Elementwise(kAdd), {b.AddConv(x, 4), broadcast})});
  EXPECT_THAT(Prepared(graph), ElementsAre("Conv", "Conv", "Mean", "Tanh", "Add", "Conv", "Add"));
}

TEST(Passes, FoldConstantsAndDropDeadNodes) {
  GraphBuilder b;
  const ValueId x = b.Input({1, 4});
  b.Add(Normalize(Normalize::Kind::kSoftmax, 1), {x});
  const ValueId constant = b.Add(Elementwise(kTanh), {b.Constant({4})});
  EXPECT_THAT(Prepared(b.Finish({b.Add(Elementwise(kMultiply), {x, constant})})),
              ElementsAre("Multiply"));
}

TEST(Passes, OutputsThatShareMemoryAreCopied) {
  GraphBuilder b;
  const ValueId x = b.Input({1, 4});
  const ValueId y = b.Add(Normalize(Normalize::Kind::kSoftmax, 1), {x});
  EXPECT_THAT(Prepared(b.Finish({x, y, b.Add(Reshape({1, 2, 2}), {y})})),
              ElementsAre("Softmax", "Reshape", "Copy", "Copy"));
}

template <typename Op>
bool IsBatched(const Shape& input, const Op& op, int operands = 1) {
  GraphBuilder b;
  const ValueId x = b.Input(input);
  return Must(PrepareModel(b.Finish({b.Add(op, std::vector(operands, x))}))).signature.batched;
}

TEST(BatchAxis, IsAFirstAxisOfOneOnBothSides) {
  EXPECT_TRUE(IsBatched({1, 6}, Reshape({1, 2, 3})));
  EXPECT_FALSE(IsBatched({1, 6}, Reshape({2, 3})));
  EXPECT_FALSE(IsBatched({}, Elementwise(kTanh)));
}

TEST(BatchAxis, MayBeFixedAboveOneIfAllRowsAreTreatedAlike) {
  const auto rows_after_adding = [](const Shape& constant) {
    GraphBuilder b;
    const Signature signature =
        Must(PrepareModel(
                 b.Finish({b.Add(Elementwise(kAdd), {b.Input({4, 6}), b.Constant(constant)})})))
            .signature;
    EXPECT_EQ(signature.inputs[0].shape[0], signature.batched ? 1 : 4);
    return signature.fixed_rows;
  };
  EXPECT_EQ(rows_after_adding({1, 6}), 4);
  EXPECT_EQ(rows_after_adding({4, 1}), 1);
  EXPECT_FALSE(IsBatched({4}, Normalize(Normalize::Kind::kSoftmax, 1)));
  EXPECT_FALSE(IsBatched({4, 4}, Transpose({1, 0})));
  EXPECT_FALSE(IsBatched({4, 4}, Slice(0, {.step = -1})));
}

// Which axes of the output follow an axis of [1,-1,-1,4], such as "1<2".
template <typename Op>
std::vector<std::string> Followers(const Op& op, int operands = 1) {
  GraphBuilder b;
  const ValueId image = b.AddConv(b.Input({1, kOpen, kOpen, 4}), 4, Square(3, 2));
  std::vector<std::string> pairs;
  for (const auto& [output, input, scale] :
       Must(PrepareModel(b.Finish({b.Add(op, std::vector(operands, image))}))).signature.followers)
    pairs.push_back(absl::StrCat(output.axis, "<", input.axis));
  return pairs;
}

TEST(Followers, AreOnlyAxesWhoseStartComesFromAnInputsStart) {
  EXPECT_THAT(Followers(Transpose({0, 3, 2, 1})), ElementsAre("2<2", "3<1"));
  EXPECT_THAT(Followers(Reduce(Reduce::Kind::kMax, 0b0010, false)), ElementsAre("1<2"));
  EXPECT_THAT(Followers(Reshape({kOpen}, 2)), ElementsAre("1<1", "2<2"));
  EXPECT_THAT(Followers(Reshape({1, kOpen, 4})), ElementsAre());
  EXPECT_THAT(Followers(Slice(1, {.step = -1})), ElementsAre("2<2"));
  EXPECT_THAT(Followers(Slice(1, {0, 5})), ElementsAre("2<2"));
  EXPECT_THAT(Followers(Concat(2), 2), ElementsAre("1<1"));
  EXPECT_THAT(Followers(Tile(1, 2)), ElementsAre("2<2"));
}

TEST(Fusion, TakesAResidualOfOpenSizeOnlyIfItCannotBeBroadcast) {
  GraphBuilder b;
  const ValueId x = b.Input({1, kOpen, kOpen, 4});
  const ValueId other = b.Input({1, kOpen, kOpen, 4});
  EXPECT_THAT(Prepared(b.Finish({b.Add(Elementwise(kAdd), {b.AddConv(x, 4, Square(3)), x})})),
              ElementsAre("Conv"));
  EXPECT_THAT(Prepared(b.Finish({b.Add(Elementwise(kAdd), {b.AddConv(x, 4), other})})),
              ElementsAre("Conv", "Add"));
}

TEST(Fusion, FoldsFactorsForEachChannelButNotForEachPixel) {
  GraphBuilder b;
  const ValueId conv = b.AddConv(b.Input({1, 4, 4, 4}), 4);
  const ValueId scaled = b.Add(Elementwise(kMultiply), {b.Constant({4}), conv});
  const ValueId shifted = b.Add(Elementwise(kSubtract), {scaled, b.Constant({1})});
  EXPECT_THAT(Prepared(b.Finish({b.Add(Elementwise(kMultiply), {shifted, b.Constant({4, 1})})})),
              ElementsAre("Conv", "Multiply"));
}

// Chains of operators that let a transposition through, and some that do not.
TEST(Transpositions, CanSinkThroughAnyChainWithoutChangingTheResult) {
  std::mt19937 random(1);
  int saved = 0;
  for (int round = 0; round < 400; ++round) {
    GraphBuilder b;
    const auto order = [&](ValueId id) {
      Shape axes = MovingAxis(Rank(b.shape(id)), 0, 0);
      std::ranges::shuffle(axes, random);
      return axes;
    };
    ValueId x = b.Input({2, 1 + round % 3, 4, 6});
    for (int step = 0; step < 3; ++step) {
      x = b.Add(Transpose(order(x)), {x});
      const Shape shape = b.shape(x);
      const int axis = static_cast<int>(random() % shape.size());
      const size_t kind = random() % 7;
      Shape tail(shape.begin() + axis, shape.end());
      if (kind == 0) x = b.Add(Elementwise(kSubtract), {b.Constant(tail), x});
      if (kind == 1) x = b.Add(Concat(axis), {b.Input(shape), x});
      if (kind == 2) x = b.Add(Reduce(Reduce::Kind::kMax, 1U << axis, round % 2 == 0), {x});
      if (kind == 3) x = b.Add(Pad(order(x), order(x)), {x, b.Constant({1})});
      if (kind == 4) x = b.Add(Slice(axis, {.step = -2}), {x});
      if (kind == 5) x = b.Add(Reshape({kOpen}, axis), {x});
      if (kind == 6 && shape.size() < 5 && ElementCount(tail) % 2 == 0)
        x = b.Add(Reshape({2, kOpen}, axis), {x});
    }
    const Graph graph = b.Finish({x});
    SCOPED_TRACE(round);
    saved += 3 - static_cast<int>(std::ranges::count(Prepared(graph), "Transpose"));
  }
  EXPECT_GT(saved, 400);
}

TEST(BatchAxis, MayBeOpenOnlyIfRowsStayApart) {
  EXPECT_TRUE(IsBatched({kOpen, 6}, Normalize(Normalize::Kind::kSoftmax, 1)));
  EXPECT_TRUE(IsBatched({kOpen, 6}, Reshape({kOpen, 2, 3})));
  EXPECT_TRUE(IsBatched({kOpen, 6}, Reshape({1, 6})));
  EXPECT_TRUE(IsBatched({kOpen, 6}, Concat(1), 2));
  EXPECT_FALSE(IsBatched({kOpen}, Normalize(Normalize::Kind::kSoftmax, 1)));
  EXPECT_FALSE(IsBatched({kOpen, 6}, Reduce(Reduce::Kind::kMean, 0b01, true)));
  EXPECT_FALSE(IsBatched({kOpen, 6}, Reshape({1, kOpen})));
  EXPECT_FALSE(IsBatched({kOpen, 6}, Concat(0), 2));
}

TEST(BatchAxis, BroadcastingAcrossRanksMixesRows) {
  GraphBuilder b;
  const ValueId outer_product =
      b.Add(Elementwise(kMultiply), {b.Input({kOpen, 1}), b.Input({kOpen})});
  EXPECT_FALSE(Must(PrepareModel(b.Finish({outer_product}))).signature.batched);
}

}  // namespace
}  // namespace inferry
