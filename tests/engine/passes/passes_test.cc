#include "engine/passes/passes.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "engine/graph/interpreter.h"
#include "engine/ops/detection.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/normalize.h"
#include "engine/ops/pool.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reduce.h"
#include "engine/ops/reshape.h"
#include "tests/support/graphs.h"

namespace inferry {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Not;

// The operators that are left after all passes, which must not have changed the outputs.
std::vector<std::string> Prepared(const Graph& graph) {
  const Model model = Must(PrepareModel(graph));
  std::mt19937 random(1);
  std::vector<Tensor> inputs;
  const BatchShape sample = Must(SampleBatch(model));
  inputs.reserve(sample.inputs.size());
  for (const Shape& shape : sample.inputs) {
    inputs.push_back(RandomTensor(StackedShape(model.signature, shape, sample.items), random,
                                  graph.values[graph.inputs[inputs.size()].value].type()));
  }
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
                                b.Add(Elementwise(kAdd, {0, 1}), {clamped, x}),
                                b.Add(Elementwise(kAdd), {b.AddConv(x, 4), broadcast})});
  // The last two are put off, as nothing reads them.
  EXPECT_THAT(Prepared(graph), ElementsAre("Conv", "Conv", "Mean", "Add", "Conv", "Tanh", "Add"));
}

TEST(Fusion, TakesAResidualAfterTheFunctionButNothingAfterThat) {
  GraphBuilder b;
  const ValueId x = b.Input({1, 3, 3, 4});
  const ValueId sum = b.Add(Elementwise(kAdd), {x, b.AddConv(x, 4, {}, 1, {{-1, 1}, &kSwish})});
  EXPECT_THAT(Prepared(b.Finish({sum})), ElementsAre("Conv"));
  EXPECT_THAT(Prepared(b.Finish({b.Add(Elementwise(kTanh), {sum})})), ElementsAre("Conv", "Tanh"));
}

TEST(Fusion, MergesParallelBranchesWhoseTapsCoincide) {
  struct Case {
    Window large, small;
    int64_t large_groups, small_groups;
    bool merges;
    int64_t size = 8;
  };
  const WindowAxis padded = {3, 2, 1, 1, 1};
  const Window halving = Square(1, 2, Padding::kValid);
  for (const Case& c : {Case{Square(3), {}, 1, 1, true},
                        {Square(3), {}, 1, 1, true, kDynamic},
                        {{padded, padded}, halving, 6, 6, true, kDynamic},
                        {Square(3, 2), halving, 1, 1, false},  // The padding is all at the end.
                        {Square(3, 2), halving, 1, 1, true, 7},
                        {Square(3, 2), halving, 1, 1, false, kDynamic},
                        {Square(3), {{}, {3}, Padding::kSame}, 2, 6, true},
                        {Square(5), Square(3, 1, Padding::kSame, 2), 1, 3, true},
                        {Square(3, 1, Padding::kSame, 2), Square(3), 1, 1, false},
                        {Square(3), {}, 2, 3, false},
                        {Square(3), {}, 6, 1, false}}) {
    GraphBuilder b;
    const ValueId x = b.Input({1, c.size, c.size, 6});
    const ValueId sum = b.Add(
        Elementwise(kAdd, {0, 1}),
        {b.AddConv(x, 12, c.small, c.small_groups), b.AddConv(x, 12, c.large, c.large_groups)});
    EXPECT_EQ(std::ranges::count(Prepared(b.Finish({sum})), "Conv"), c.merges ? 1 : 2);
  }
}

TEST(Fusion, MergesARepVggBlock) {
  for (const int64_t groups : {1, 2, 6}) {
    GraphBuilder b;
    const ValueId x = b.Input({1, 5, 4, 6});
    const ValueId norm = b.Add(
        Elementwise(kAdd), {b.Add(Elementwise(kMultiply), {x, b.Constant({6})}), b.Constant({6})});
    const ValueId inner = b.Add(Elementwise(kAdd), {norm, b.AddConv(x, 6, {}, groups)});
    const ValueId sum = b.Add(Elementwise(kAdd), {inner, b.AddConv(x, 6, Square(3), groups)});
    EXPECT_THAT(Prepared(b.Finish({sum})), ElementsAre("Conv"));
    EXPECT_THAT(Prepared(b.Finish({sum, inner})), ElementsAre("Conv", "Conv"));
  }
}

ValueId AddPad(GraphBuilder& b, ValueId x, const Shape& before, const Shape& after,
               float filler = 0) {
  return b.Add(Pad(before, after), {x, b.graph().AddConstant("", FloatTensor({1}, {filler}))});
}

TEST(Fusion, TakesPaddingWithZerosAsMargins) {
  const auto after_padding = [](const Shape& after, float filler, Padding padding) {
    GraphBuilder b;
    const ValueId padded = AddPad(b, b.Input({1, 5, 6, 7}), {0, 1, 0, 0}, after, filler);
    return Prepared(b.Finish({b.AddConv(padded, 4, Square(3, 2, padding))}));
  };
  EXPECT_THAT(after_padding({0, 2, 1, 0}, 0, Padding::kValid), ElementsAre("Conv"));
  EXPECT_THAT(after_padding({0, 2, 1, 0}, 1, Padding::kValid), ElementsAre("Pad", "Conv"));
  EXPECT_THAT(after_padding({0, 2, 1, 1}, 0, Padding::kValid), ElementsAre("Pad", "Conv"));
  EXPECT_THAT(after_padding({0, 2, 1, 0}, 0, Padding::kSame), ElementsAre("Pad", "Conv"));
}

TEST(Fusion, KeepsPaddingThatARequestMayLeaveAlone) {
  GraphBuilder b;
  const ValueId rest = b.Add(Slice(1, {4}), {b.Input({1, kDynamic, 6, 7})});
  const ValueId padded = AddPad(b, rest, {0, 2, 0, 0}, {0, 2, 0, 0});
  const Model model =
      Must(PrepareModel(b.Finish({b.AddConv(padded, 4, Square(3, 1, Padding::kValid))})));
  EXPECT_THAT(Must(model.graph.Resolve({{1, 4, 6, 7}})).shapes[model.graph.outputs[0].value],
              ElementsAre(1, 2, 4, 4));
}

TEST(Fusion, TakesPaddingThatNoSliceCanLeaveAlone) {
  GraphBuilder b;
  const ValueId x = b.AddConv(b.Add(Slice(1, {4}), {b.Input({1, kDynamic, 6, 7})}), 5);
  const ValueId padded = AddPad(b, x, {0, 2, 0, 0}, {0, 2, 0, 0});
  EXPECT_THAT(Prepared(b.Finish({b.AddConv(padded, 4, Square(3, 1, Padding::kValid))})),
              ElementsAre("Slice", "Conv", "Conv"));
}

TEST(Fusion, TakesAResidualWithoutTheChannelsAddedAtItsEnd) {
  const auto with_channels_before = [](int64_t before) {
    GraphBuilder b;
    const ValueId x = b.Input({1, 3, 3, 5});
    const ValueId padded = AddPad(b, x, {0, 0, 0, before}, {0, 0, 0, 4 - before});
    return Prepared(b.Finish({b.Add(Elementwise(kAdd), {padded, b.AddConv(x, 9)})}));
  };
  EXPECT_THAT(with_channels_before(0), ElementsAre("Conv"));
  EXPECT_THAT(with_channels_before(1), ElementsAre("Pad", "Conv"));
}

TEST(Fusion, ReadsAPictureInPlanesButNoWiderTensor) {
  const auto with_channels = [](int64_t channels) {
    GraphBuilder b;
    const ValueId image = b.Add(Transpose({0, 2, 3, 1}), {b.Input({1, channels, 6, 7})});
    return Prepared(b.Finish({b.AddConv(image, 8, Square(3, 2))}));
  };
  EXPECT_THAT(with_channels(3), ElementsAre("Conv"));
  EXPECT_THAT(with_channels(5), ElementsAre("Transpose", "Conv"));
}

TEST(Fusion, ReadsAPictureBeforeItIsCutIntoPhases) {
  const auto with_phases = [](bool planar, const Shape& sizes, int64_t last_start) {
    GraphBuilder b;
    const int y = planar ? 2 : 1;
    const ValueId picture =
        b.Input(planar ? Shape{1, 3, sizes[0], sizes[1]} : Shape{1, sizes[0], sizes[1], 3});
    std::vector<ValueId> phases;
    for (const auto& [row, column] :
         {std::pair<int64_t, int64_t>(0, 0), {1, 0}, {0, 1}, {1, last_start}}) {
      const ValueId rows = b.Add(Slice(y, {row, row + 8, 2}), {picture});
      phases.push_back(b.Add(Slice(y + 1, {column, column + 6, 2}), {rows}));
    }
    ValueId stacked = b.Add(Concat(planar ? 1 : 3), phases);
    if (planar) stacked = b.Add(Transpose({0, 2, 3, 1}), {stacked});
    return Prepared(b.Finish({b.AddConv(stacked, 8, Square(3))}));
  };
  for (const bool planar : {false, true}) {
    EXPECT_THAT(with_phases(planar, {8, 6}, 1), ElementsAre("Conv"));
    EXPECT_THAT(with_phases(planar, {8, 6}, 0), ElementsAre("Conv"));
    // The slices leave out pixels that the larger window would see.
    EXPECT_THAT(with_phases(planar, {8, 8}, 1), Contains("Concat"));
  }
}

TEST(Passes, WorkOutAStretchedPixelOnce) {
  for (const bool comes_first : {false, true}) {
    GraphBuilder b;
    const ValueId x = b.Input({1, 5, 4, 6});
    const ValueId pixel = b.AddConv(b.Add(Reduce(Reduce::Kind::kMean, 0b0110, true), {x}), 9);
    const ValueId stretched = b.Add(ResizeTo(5, 4, Resize::Method::kLinear), {pixel});
    const ValueId both =
        b.Add(Concat(3), comes_first ? std::vector{stretched, x} : std::vector{x, stretched});
    EXPECT_THAT(Prepared(b.Finish({b.AddConv(both, 7, {}, 1, {{0, 6}})})),
                ElementsAre("Mean", "Conv", "Conv", "Broadcast", "Conv"));
    EXPECT_THAT(Prepared(b.Finish({b.AddConv(both, 7, Square(3))})), Contains("Concat"));
  }
}

TEST(Passes, AddOneToAGateInsteadOfAddingTheImage) {
  GraphBuilder b;
  const ValueId x = b.Input({1, 5, 4, 6});
  const ValueId gate = b.Add(Reduce(Reduce::Kind::kMean, 0b0110, true), {x});
  const ValueId sum =
      b.Add(Elementwise(kAdd, {-1, 1}), {x, b.Add(Elementwise(kMultiply), {gate, x})});
  EXPECT_THAT(Prepared(b.Finish({sum})), ElementsAre("Mean", "Add", "Multiply"));
}

TEST(Passes, NormalizeChannelsInOnePass) {
  for (const int64_t channels : {3, 20}) {
    GraphBuilder b;
    ValueId x =
        b.Add(Elementwise(kMultiply), {b.Input({1, 5, 4, channels}), b.Constant({channels})});
    x = b.Add(Elementwise(kAdd), {x, b.Constant({1, 1, channels})});
    EXPECT_THAT(Prepared(b.Finish({b.Add(Elementwise(kIdentity, {0, 1}), {x})})),
                ElementsAre("MultiplyAdd"));
  }
}

TEST(Passes, AddAResidualInTheLayoutThatBothOperandsHave) {
  GraphBuilder b;
  const ValueId x = b.Add(Transpose({0, 2, 1}), {b.Input({1, 6, 4})});
  const ValueId y = b.Add(Normalize(Normalize::Kind::kSoftmax), {x});
  EXPECT_THAT(Prepared(b.Finish({b.Add(Elementwise(kSubtract), {x, y})})),
              ElementsAre("Transpose", "Softmax", "Subtract"));
}

TEST(Passes, TakeWideMaximaFromNarrowOnes) {
  GraphBuilder b;
  const ValueId x = b.Input({1, 11, 9, 3});
  std::vector<ValueId> pools;
  for (const Window& window :
       {Square(5), Square(13), Square(9), Square(15), Square(17, 2), Square(16)})
    pools.push_back(b.Add(Pool(Pool::Kind::kMax, window, {}), {x}));
  ASSERT_EQ(Prepared(b.Finish(pools)).size(), pools.size());
  const Model model = Must(PrepareModel(b.Finish(pools)));
  std::vector<int64_t> sizes;
  sizes.reserve(model.graph.nodes.size());
  for (const Node& node : model.graph.nodes) sizes.push_back(node.As<Pool>()->window.x.size);
  EXPECT_THAT(sizes, ElementsAre(5, 9, 5, 3, 17, 16));
}

TEST(Passes, PutAResizeOffUntilItIsRead) {
  GraphBuilder b;
  const ValueId large = b.Add(ResizeTo(6, 6, Resize::Method::kNearest), {b.Input({1, 3, 3, 5})});
  const ValueId other = b.Add(Normalize(Normalize::Kind::kSoftmax, 1), {b.Input({1, 6, 6, 5})});
  EXPECT_THAT(Prepared(b.Finish({b.Add(Elementwise(kSubtract), {other, large})})),
              ElementsAre("Softmax", "Nearest", "Subtract"));
}

// Quantized scores have many ties, which must fall as they did.
TEST(Passes, LeaveADetectorsSigmoidToTheScoresThatCount) {
  for (const bool is_quantized : {false, true}) {
    for (int round = 0; round < 6; ++round) {
      GraphBuilder b;
      const ValueId encodings = b.Input({1, 50, 4});
      ValueId scores = b.Add(
          Elementwise(kLogistic), {b.Input({1, 50, 12}, is_quantized ? Int8() : ElementType())},
          {is_quantized ? ElementType{DType::kUint8, {{1.0F / 256}, {0}}} : ElementType()});
      if (is_quantized) scores = b.Add(Elementwise(kIdentity), {scores}, {ElementType()});
      const DetectBoxes detect({.max_detections = 40,
                                .max_classes_per_detection = 2,
                                .classes = 11,
                                .suppress_per_class = round % 2 == 0,
                                .score_threshold = std::array{0.0F, 0.86F, 0.87F}[round / 2],
                                .iou_threshold = 0.5});
      const std::vector<ValueId> outputs = Must(b.graph().AddNode(
          {std::make_shared<DetectBoxes>(detect), {encodings, scores, b.Constant({50, 4})}}));
      EXPECT_THAT(Prepared(b.Finish(outputs)), Not(Contains("Logistic")));
      EXPECT_THAT(Prepared(b.Finish({outputs[0], scores})), Contains("Logistic"));
    }
  }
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
  const ValueId image = b.AddConv(b.Input({1, kDynamic, kDynamic, 4}), 4, Square(3, 2));
  std::vector<std::string> pairs;
  for (const auto& [output, input, scale] :
       Must(PrepareModel(b.Finish({b.Add(op, std::vector(operands, image))}))).signature.followers)
    pairs.push_back(absl::StrCat(output.axis, "<", input.axis));
  return pairs;
}

TEST(Followers, AreOnlyAxesWhoseStartComesFromAnInputsStart) {
  EXPECT_THAT(Followers(Transpose({0, 3, 2, 1})), ElementsAre("2<2", "3<1"));
  EXPECT_THAT(Followers(Reduce(Reduce::Kind::kMax, 0b0010, false)), ElementsAre("1<2"));
  EXPECT_THAT(Followers(Reshape({kDynamic}, 2)), ElementsAre("1<1", "2<2"));
  EXPECT_THAT(Followers(Reshape({1, kDynamic, 4})), ElementsAre());
  EXPECT_THAT(Followers(Slice(1, {.step = -1})), ElementsAre("2<2"));
  EXPECT_THAT(Followers(Slice(1, {0, 5})), ElementsAre("2<2"));
  EXPECT_THAT(Followers(Concat(2), 2), ElementsAre("1<1"));
  EXPECT_THAT(Followers(Tile(1, 2)), ElementsAre("2<2"));
}

TEST(Fusion, TakesAResidualOfOpenSizeOnlyIfItCannotBeBroadcast) {
  GraphBuilder b;
  const ValueId x = b.Input({1, kDynamic, kDynamic, 4});
  const ValueId other = b.Input({1, kDynamic, kDynamic, 4});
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

TEST(Fusion, CopiesWeightsOnceForAnyNumberOfFactors) {
  GraphBuilder b;
  const ValueId conv = b.AddConv(b.Input({1, 4, 4, 4}), 4);
  const Node twin = b.graph().nodes.back();
  ValueId x = conv;
  for (int i = 0; i < 5; ++i) x = b.Add(Elementwise(kMultiply), {x, b.Constant({4})});
  Graph graph = b.Finish({x, b.Add(*twin.As<Conv>(), twin.inputs)});
  EXPECT_THAT(Prepared(graph), ElementsAre("Conv", "Conv"));
  const size_t values = graph.values.size();
  FoldIntoWeights(graph);
  EXPECT_EQ(graph.values.size(), values + 2);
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
      if (kind == 5) x = b.Add(Reshape({kDynamic}, axis), {x});
      if (kind == 6 && shape.size() < 5 && ElementCount(tail) % 2 == 0)
        x = b.Add(Reshape({2, kDynamic}, axis), {x});
    }
    const Graph graph = b.Finish({x});
    SCOPED_TRACE(round);
    saved += 3 - static_cast<int>(std::ranges::count(Prepared(graph), "Transpose"));
  }
  EXPECT_GT(saved, 400);
}

TEST(BatchAxis, MayBeOpenOnlyIfRowsStayApart) {
  EXPECT_TRUE(IsBatched({kDynamic, 6}, Normalize(Normalize::Kind::kSoftmax, 1)));
  EXPECT_TRUE(IsBatched({kDynamic, 6}, Reshape({kDynamic, 2, 3})));
  EXPECT_TRUE(IsBatched({kDynamic, 6}, Reshape({1, 6})));
  EXPECT_TRUE(IsBatched({kDynamic, 6}, Concat(1), 2));
  EXPECT_FALSE(IsBatched({kDynamic}, Normalize(Normalize::Kind::kSoftmax, 1)));
  EXPECT_FALSE(IsBatched({kDynamic, 6}, Reduce(Reduce::Kind::kMean, 0b01, true)));
  EXPECT_FALSE(IsBatched({kDynamic, 6}, Reshape({1, kDynamic})));
  EXPECT_FALSE(IsBatched({kDynamic, 6}, Concat(0), 2));
}

TEST(BatchAxis, BroadcastingAcrossRanksMixesRows) {
  GraphBuilder b;
  const ValueId outer_product =
      b.Add(Elementwise(kMultiply), {b.Input({kDynamic, 1}), b.Input({kDynamic})});
  EXPECT_FALSE(Must(PrepareModel(b.Finish({outer_product}))).signature.batched);
}

}  // namespace
}  // namespace inferry
