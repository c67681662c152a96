#include "engine/graph/size_advice.h"

#include "engine/ops/elementwise.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reshape.h"
#include "tests/support/graphs.h"

namespace inferry {
namespace {

TEST(SizeAdvice, NamesTheMultiple) {
  GraphBuilder b;
  const Graph graph = b.Finish(
      {b.Add(Reblock(Reblock::Kind::kSpaceToDepth, 8, 8), {b.Input({1, kDynamic, kDynamic, 3})})});
  EXPECT_TRUE(IsInvalid(
      ResolveOrAdvise(graph, {{1, 16, 21, 3}}),
      "input \"v0\": width 21 (axis 2) is not a multiple of 8; resize it or set pad_multiple: 8"));
  EXPECT_TRUE(IsInvalid(ResolveOrAdvise(graph, {{1, 3, 21, 3}}),
                        "height 3 (axis 1) is not a multiple of 8; input"));
}

TEST(SizeAdvice, NamesTheLeastSize) {
  GraphBuilder b;
  const Window window = Square(5, 2, Padding::kValid);
  const Graph graph =
      b.Finish({b.AddConv(b.AddConv(b.Input({1, kDynamic, kDynamic, 3}), 4, window), 4, window)});
  EXPECT_TRUE(ResolveOrAdvise(graph, {{1, 13, 13, 3}}).ok());
  EXPECT_TRUE(IsInvalid(ResolveOrAdvise(graph, {{1, 12, 50, 3}}),
                        "height 12 (axis 1) is too small; the least is 13 ("));
}

TEST(SizeAdvice, NamesTheInputThatMustAgree) {
  GraphBuilder b;
  const ValueId first = b.Input({1, kDynamic});
  const Graph graph = b.Finish({b.Add(Elementwise(kAdd), {first, b.Input({1, kDynamic})})});
  EXPECT_TRUE(
      IsInvalid(ResolveOrAdvise(graph, {{1, 5}, {1, 6}}),
                "input \"v1\": size 6 (axis 1) must equal the 5 on axis 1 of input \"v0\""));
}

TEST(SizeAdvice, NamesTheGreatestSizeOfInputsThatGoTogether) {
  GraphBuilder b;
  const ValueId first = b.Input({1, kDynamic});
  const ValueId sum = b.Add(Elementwise(kAdd), {first, b.Input({1, kDynamic})});
  const Graph graph =
      b.Finish({b.Add(Elementwise(kAdd), {sum, b.Add(Slice(1, {0, 512}), {first})})});
  EXPECT_TRUE(IsInvalid(ResolveOrAdvise(graph, {{1, 600}, {1, 600}}),
                        "input \"v0\": size 600 (axis 1) is too large; the most is 512"));
}

TEST(SizeAdvice, NamesANeighbourThatWorks) {
  GraphBuilder b;
  const Graph graph = b.Finish({b.Add(Reshape({1, 37}), {b.Input({1, kDynamic})})});
  EXPECT_TRUE(IsInvalid(ResolveOrAdvise(graph, {{1, 40}}),
                        "size 40 (axis 1) does not fit the model; 37 would"));
  EXPECT_TRUE(
      IsInvalid(ResolveOrAdvise(graph, {{1, 400}}), "the model cannot take [1,400] (Reshape"));
}

}  // namespace
}  // namespace inferry
