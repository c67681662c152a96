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
  for (const Shape& shape : Must(SampleBatch(model)).inputs)
    inputs.push_back(RandomTensor(shape, random));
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
  EXPECT_FALSE(IsBatched({2, 6}, Normalize(Normalize::Kind::kSoftmax, 1)));
  EXPECT_FALSE(IsBatched({}, Elementwise(kTanh)));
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
