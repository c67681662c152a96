// Attention, norms and GELU. Each graph is written as an exporter would, and its reference is that
// of the unfused operators.

#include <cmath>
#include <numbers>
#include <string>
#include <vector>

#include "engine/ops/elementwise.h"
#include "engine/ops/matmul.h"
#include "engine/ops/normalize.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reduce.h"
#include "engine/ops/reshape.h"
#include "tests/engine/kernels/harness.h"

namespace inferry {
namespace {

using testing::ElementsAre;

class BlockBuilder : public GraphBuilder {
 public:
  ValueId Apply(const ScalarFunction& function, const std::vector<ValueId>& inputs) {
    return Add(Elementwise(function), inputs);
  }
  ValueId With(const ScalarFunction& function, ValueId x, float number) {
    return Apply(function, {x, graph().AddConstant("", FloatTensor({}, {number}))});
  }
  ValueId Project(ValueId x, int64_t channels) {
    const int64_t depth = shape(x).back();
    return Add(Dense(true, {}),
               {x, Constant({channels, depth}, 1 / std::sqrt(static_cast<float>(depth))),
                Constant({channels})});
  }

  // Of [B,L,H,D] tensors. There is no mask if it is negative.
  ValueId Attend(ValueId q, ValueId k, ValueId v, ValueId mask = -1, bool zeroes_nans = false) {
    const Transpose swap({0, 2, 1, 3});
    ValueId scores =
        With(kDivide, Add(MatMul(), {Add(swap, {q}), Add(Transpose({0, 2, 3, 1}), {k})}),
             std::sqrt(static_cast<float>(shape(q).back())));
    if (mask >= 0) scores = Apply(kAdd, {scores, mask});
    ValueId weights = Add(Normalize(Normalize::Kind::kSoftmax), {scores});
    if (zeroes_nans) {
      const ValueId is_nan = Add(Elementwise(kNotEqual), {weights, weights}, {{DType::kBool}});
      weights =
          Add(Elementwise(kSelect), {is_nan, Constant({}, 0.0F), weights}, {{DType::kFloat32}});
    }
    return Add(swap, {Add(MatMul(), {weights, Add(swap, {v})})});
  }

  ValueId Norm(ValueId x, bool is_rms) {
    const int64_t channels = shape(x).back();
    const Reduce mean(Reduce::Kind::kMean, 1U << (Rank(shape(x)) - 1), true);
    if (!is_rms) x = Apply(kSubtract, {x, Add(mean, {x})});
    const ValueId variance = With(kAdd, Add(mean, {Apply(kSquare, {x})}), 1e-5);
    x = is_rms ? Apply(kMultiply, {x, Apply(kRsqrt, {variance})})
               : Apply(kDivide, {x, Apply(kSqrt, {variance})});
    x = Apply(kMultiply, {x, Constant({channels})});
    return is_rms ? x : Apply(kAdd, {x, Constant({channels})});
  }

  ValueId GeluGate(ValueId x) {
    return With(kAdd, Apply(kErf, {With(kDivide, x, std::numbers::sqrt2_v<float>)}), 1);
  }
};

Graph EncoderBlock(int64_t tokens, int64_t heads, int64_t depth) {
  BlockBuilder b;
  const int64_t width = heads * depth;
  const ValueId x = b.Input({1, tokens, width});
  const auto split = [&] { return b.Add(Reshape({heads, depth}, 2), {b.Project(x, width)}); };
  const ValueId attended = b.Attend(split(), split(), split(), b.Input({1, 1, 1, tokens}));
  const ValueId joined = b.Project(b.Add(Reshape({width}, 2), {attended}), width);
  const ValueId inner = b.Project(b.Norm(b.Apply(kAdd, {joined, x}), false), 24);
  return b.Finish({b.With(kMultiply, b.Apply(kMultiply, {inner, b.GeluGate(inner)}), 0.5)});
}

TEST_P(Kernels, SmallEncoderBlockOfAnyLengthTakesFiveSteps) {
  UseItems(1);
  ExpectMatchesReference(EncoderBlock(kDynamic, 4, 16), {}, {{1, 35, 64}, {1, 1, 1, 35}});
  EXPECT_THAT(planned().launches, ElementsAre("Dense", "Attention", "Dense", "LayerNorm", "Dense"));
}

TEST_P(GpuKernels, EncoderBlockInFp16) {
  UseFp16();
  ExpectMatchesReference(EncoderBlock(70, 2, 32));
}

TEST_P(Kernels, AttentionInEveryWay) {
  struct Case {
    Shape query, key, value, mask;
  };
  const Case cases[] = {
      {{2, 70, 3, 32}, {2, 45, 3, 32}, {2, 45, 3, 32}, {2, 1, 70, 45}},
      {{1, 1, 3, 32}, {1, 2500, 1, 32}, {1, 2500, 1, 32}, {2500}},  // All heads share K and V.
      {{1, 9, 2, 7}, {1, 3, 2, 7}, {1, 3, 2, 41}},
  };
  for (int way = 0; way == 0 || way < planned().most_candidates; ++way) {
    UseTuning({{way}});
    for (const Case& c : cases) {
      BlockBuilder b;
      ExpectMatchesReference(b.Finish({b.Attend(b.Input(c.query), b.Input(c.key), b.Input(c.value),
                                                c.mask.empty() ? -1 : b.Constant(c.mask))}));
      EXPECT_THAT(planned().launches, ElementsAre("Attention"));
    }
  }
}

// The first query sees only the last key, the second and third none, and the fourth a NaN.
TEST_P(Kernels, AttentionMasksAsSoftmaxDoes) {
  constexpr int64_t kKeys = 40;
  std::vector<float> first(2 * kKeys, -INFINITY);
  first[kKeys - 1] = 0;
  first.resize(3 * kKeys, -3.4e38F);
  first.push_back(NAN);
  for (const bool zeroes_nans : {false, true}) {
    BlockBuilder b;
    const ValueId mask = b.Input({5, kKeys});
    const ValueId keys = b.Input({1, kKeys, 2, 32});
    ExpectMatchesReference(
        b.Finish({b.Attend(b.Input({1, 5, 2, 32}), keys, keys, mask, zeroes_nans)}), first);
    EXPECT_THAT(planned().launches, ElementsAre("Attention"));
  }
}

TEST_P(Kernels, AttentionCopiesTransposedKeysOnlyWhereThatPays) {
  struct Case {
    int64_t queries, value_matrices;
    std::vector<std::string> launches;
  };
  for (const Case& c : {Case{19, 1, {"Transpose", "Attention"}},
                        {1, 1, {"MatMul", "Softmax", "MatMul"}},
                        {19, 4, {"MatMul", "Softmax", "MatMul"}}}) {
    BlockBuilder b;
    const ValueId scores = b.Add(MatMul(), {b.Input({1, c.queries, 7}), b.Input({1, 7, 11})});
    const ValueId weights = b.Add(Normalize(Normalize::Kind::kSoftmax), {scores});
    ExpectMatchesReference(
        b.Finish({b.Add(MatMul(), {weights, b.Input({c.value_matrices, 11, 41})})}));
    EXPECT_EQ(planned().launches, c.launches);
  }
}

TEST_P(Kernels, AnInfiniteScaleAfterANormStaysInfinite) {
  BlockBuilder b;
  const ValueId scale = b.graph().AddConstant("", FloatTensor({3}, {1, INFINITY, 2}));
  ExpectMatchesReference(b.Finish({b.Apply(kMultiply, {b.Norm(b.Input({2, 3}), true), scale})}));
}

TEST_P(Kernels, Norms) {
  for (const bool is_rms : {false, true}) {
    for (const int64_t length : {1, 13, 67, 384, 16384}) {
      BlockBuilder b;
      ExpectMatchesReference(b.Finish({b.Norm(b.Input({1, 5, length}), is_rms)}), {NAN});
      EXPECT_THAT(planned().launches, ElementsAre(is_rms ? "RmsNorm" : "LayerNorm"));
    }
  }
}

TEST_P(Kernels, GeluIsOneStepWhereverItsHalfIs) {
  BlockBuilder b;
  const ValueId x = b.Input({1, 50});
  ExpectMatchesReference(
      b.Finish({b.Apply(kMultiply, {b.With(kMultiply, x, 0.5), b.GeluGate(x)}),
                b.Apply(kMultiply, {x, b.With(kMultiply, b.GeluGate(x), 0.5)}),
                b.With(kMultiply, b.Apply(kMultiply, {x, b.GeluGate(x)}), 0.5)}));
  EXPECT_THAT(planned().launches, ElementsAre("Gelu", "Gelu", "Gelu"));
}

}  // namespace
}  // namespace inferry
