// The references against values worked out on paper. tests/e2e compares with LiteRT.

#include <cmath>
#include <vector>

#include "engine/ops/conv.h"
#include "engine/ops/detection.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/pool.h"
#include "engine/ops/reshape.h"
#include "tests/support/graphs.h"

namespace inferry {
namespace {

using testing::ElementsAre;

std::vector<Tensor> Evaluate(const Operator& op, const std::vector<Tensor>& inputs) {
  std::vector<Shape> shapes;
  shapes.reserve(inputs.size());
  for (const Tensor& input : inputs) shapes.push_back(input.shape());
  std::vector<Tensor> outputs;
  for (const Shape& shape : Must(op.InferShapes(shapes)))
    outputs.emplace_back(DType::kFloat32, shape);
  op.Evaluate(inputs, absl::MakeSpan(outputs));
  return outputs;
}

TEST(Reference, SamePaddingPutsTheOddPixelAtTheEnd) {
  const Conv conv({{1, 1}, {3, 2}, Padding::kSame}, 1, {});
  const Tensor weights = FloatTensor({1, 1, 3, 1}, {100, 10, 1});
  const Tensor bias = FloatTensor({1}, {0.5});
  EXPECT_THAT(ValuesOf(Evaluate(conv, {FloatTensor({1, 1, 4, 1}, {1, 2, 3, 4}), weights, bias})[0]),
              ElementsAre(123.5, 340.5));
  EXPECT_THAT(ValuesOf(Evaluate(conv, {FloatTensor({1, 1, 3, 1}, {1, 2, 3}), weights, bias})[0]),
              ElementsAre(12.5, 230.5));
}

TEST(Reference, AveragePoolLeavesOutThePadding) {
  const Pool pool(Pool::Kind::kAverage, Square(3), {});
  EXPECT_THAT(ValuesOf(Evaluate(pool, {FloatTensor({1, 1, 3, 1}, {1, 2, 6})})[0]),
              ElementsAre(1.5, 3, 4));
}

TEST(Reference, ShapeErrorsNameTheValues) {
  EXPECT_TRUE(IsInvalid(Square(5, 1, Padding::kValid).OutputShape({1, 9, 4, 1}),
                        "width 4 is less than the window's 5"));
  EXPECT_TRUE(IsInvalid(Square(3, 0).OutputShape({1, 9, 9, 1}), "stride 0"));
  EXPECT_TRUE(IsInvalid(Elementwise(kAdd).InferShapes({{2, 3}, {4}}), "[2,3] and [4]"));
  EXPECT_TRUE(
      IsInvalid(Reshape({kDynamic, 4}).InferShapes({{2, 3}}), "[2,3] cannot become [-1,4]"));
  EXPECT_TRUE(
      IsInvalid(Conv({}, 1, {}).InferShapes({{1, 2, 2, 3}, {8, 1, 1, 4}, {8}}), "do not fit"));
}

// Anchors 0 and 1 are the same box, with different best classes.
std::vector<Tensor> Detect(bool per_class, float third_score) {
  const DetectBoxes op({.max_detections = 3,
                        .classes = 2,
                        .suppress_per_class = per_class,
                        .score_threshold = 0.5,
                        .iou_threshold = 0.5});
  return Evaluate(op, {Tensor(DType::kFloat32, {1, 3, 4}),
                       FloatTensor({1, 3, 2}, {0.75, 0, 0, 1, third_score, 0}),
                       FloatTensor({3, 4}, {1, 1, 2, 2, 1, 1, 2, 2, 8, 6, 2, 4})});
}

TEST(Reference, FastSuppressionWorksAcrossClasses) {
  const std::vector<Tensor> outputs = Detect(false, 0.5);
  EXPECT_THAT(ValuesOf(outputs[0]), ElementsAre(0, 0, 2, 2, 7, 4, 9, 8, 0, 0, 0, 0));
  EXPECT_THAT(ValuesOf(outputs[1]), ElementsAre(1, 0, 0));
  EXPECT_THAT(ValuesOf(outputs[2]), ElementsAre(1, 0.5, 0));
  EXPECT_THAT(ValuesOf(outputs[3]), ElementsAre(2));
}

TEST(Reference, RegularSuppressionKeepsClassesApart) {
  EXPECT_THAT(ValuesOf(Detect(true, 0.5)[2]), ElementsAre(1, 0.75, 0.5));
}

TEST(Reference, ANanScoreIsNoDetection) {
  EXPECT_THAT(ValuesOf(Detect(false, NAN)[3]), ElementsAre(1));
  EXPECT_THAT(ValuesOf(Detect(true, NAN)[3]), ElementsAre(2));
}

}  // namespace
}  // namespace inferry
