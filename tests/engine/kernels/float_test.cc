// The FP32 forms of the kernels.

#include <cmath>
#include <string>
#include <vector>

#include "engine/ops/elementwise.h"
#include "engine/ops/normalize.h"
#include "engine/ops/pool.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reduce.h"
#include "tests/engine/kernels/harness.h"

namespace inferry {
namespace {

TEST_P(Kernels, Pointwise) {
  for (const int64_t channels : {1, 3, 13, 16, 24, 48, 64, 67, 273}) {
    for (const int64_t width : {1, 3, 7, 29})
      CheckConv({1, width, width, Pick({1, 5, 32})}, channels, {}, 1, {{0, 2}});
  }
  CheckConv({1, 30, 30, 200}, 70, {});
  CheckConv({2, 5, 3, 12}, 18, {}, 3);
}

TEST_P(Kernels, Dense) {
  for (const bool keep_axes : {false, true}) {
    GraphBuilder b;
    ExpectMatchesReference(
        b.Finish({b.Add(Dense(keep_axes, {}),
                        {b.Input({1, 3, 37}), b.Constant({21, 37}, 0.2), b.Constant({21})})}));
  }
}

TEST_P(Kernels, Convolution) {
  for (int round = 0; round < 150; ++round) {
    const Window window = {{Pick({1, 2, 3, 5}), Pick({1, 1, 2, 3}), Pick({1, 1, 2})},
                           {Pick({1, 2, 3, 5}), Pick({1, 1, 2, 3}), Pick({1, 1, 3})},
                           round % 3 == 0 ? Padding::kValid : Padding::kSame};
    const int64_t groups = Pick({1, 1, 2, 3});
    const int64_t least = window.padding == Padding::kValid ? 13 : 0;
    CheckConv({Pick({1, 2}), least + Pick({1, 2, 6}), least + Pick({1, 4, 9, 40}),
               groups * Pick({1, 3, 13})},
              groups * Pick({2, 13, 24, 48, 64}), window, groups);
  }
}

TEST_P(Kernels, Depthwise) {
  for (const WindowAxis& x : {WindowAxis{3, 1, 1}, {3, 2, 1}, {5, 1, 2}, {2, 3, 1}, {13, 1, 1}}) {
    for (int round = 0; round < 30; ++round) {
      const Window window = {{Pick({1, 3, 4}), Pick({1, 2}), Pick({1, 1, 4})},
                             x,
                             round % 3 == 0 ? Padding::kValid : Padding::kSame};
      const int64_t channels = Pick({1, 3, 13, 16, 24, 67});
      const int64_t least = window.padding == Padding::kValid ? 13 : 0;
      CheckConv(
          {Pick({1, 2}), least + Pick({1, 2, 7}), least + Pick({1, 2, 7, 8, 19, 42}), channels},
          channels, window, channels, {{-1, 1}});
    }
  }
}

TEST_P(Kernels, Epilogues) {
  for (const auto& [window, groups] : {std::pair(Window{}, 1), {Square(3), 1}, {Square(3), 35}}) {
    for (const int64_t channels : {35, groups == 1 ? 64 : 35}) {
      GraphBuilder b;
      const ValueId sum = b.Add(Elementwise(kAdd, {-1, 2}),
                                {b.AddConv(b.Input({1, 3, 21, 35}), channels, window, groups),
                                 b.Input({1, 3, 21, channels})});
      ExpectMatchesReference(b.Finish({b.Add(Elementwise(kLogistic), {sum})}));
    }
  }
}

TEST_P(Kernels, Broadcasting) {
  for (int round = 0; round < 100; ++round) {
    Shape a;
    Shape b;
    for (int axis = round % 7; axis > 0; --axis) {
      const int64_t size = axis == 1 ? Pick({1, 3, 16, 37}) : Pick({1, 2, 3});
      a.push_back(Pick({1, size, size}));
      if (!b.empty() || Pick({0, 1}) == 1) b.push_back(Pick({1, size, size}));
    }
    Check(Elementwise(kSubtract, {-3, 3}), {a, b});
    GraphBuilder builder;
    ExpectMatchesReference(builder.Finish(
        {builder.Add(Elementwise(kMultiply), {builder.Constant(a), builder.Input(b)})}));
  }
  Check(Elementwise(kAdd), {{1, 70, 51, 13}, {13}});
}

TEST_P(Kernels, FunctionsOverTheirWholeRange) {
  const std::vector<float> extremes = {0,     -0.0, 1e-30, 20,   -20,      87,        -87, 88.5,
                                       -88.5, 200,  -200,  3e38, INFINITY, -INFINITY, NAN};
  for (const ScalarFunction* function : {&kLogistic, &kTanh, &kIdentity})
    Check(Elementwise(*function, {.low = -0.5}), {{1, 1001}}, extremes);
}

TEST_P(Kernels, Pooling) {
  for (int round = 0; round < 60; ++round) {
    const Window window = {{Pick({1, 2, 3, 7}), Pick({1, 2, 3})},
                           {Pick({1, 2, 3, 7}), Pick({1, 2})},
                           round % 3 == 0 ? Padding::kValid : Padding::kSame};
    const int64_t least = window.padding == Padding::kValid ? 6 : 0;
    Check(Pool(round % 2 == 0 ? Pool::Kind::kMax : Pool::Kind::kAverage, window, {-1.5, 1.5}),
          {{Pick({1, 2}), least + Pick({1, 4, 9}), least + Pick({1, 6}), Pick({1, 13, 32})}});
  }
}

TEST_P(Kernels, Mean) {
  for (const Shape& shape : {Shape{2, 3, 5, 19}, {1, 4, 1, 32}, {3, 1, 2, 1}}) {
    for (unsigned axes = 0; axes < 16; ++axes)
      Check(Reduce(Reduce::Kind::kMean, axes, axes % 3 == 0), {shape});
  }
  Check(Reduce(Reduce::Kind::kMean, 0b010101, false), {{2, 3, 2, 3, 2, 3}});
  Check(Reduce(Reduce::Kind::kMean, 0b0110, false), {{1, 300, 300, 3}});
  Check(Reduce(Reduce::Kind::kMean, 0b10, false), {{1, 200001}});
  Check(Reduce(Reduce::Kind::kMean, 0b10, false), {{1, 2000}}, {INFINITY});
}

TEST_P(Kernels, Concatenation) {
  Check(Concat(0), {{1, 5}, {3, 5}});
  Check(Concat(1), {{2, 700, 13}, {2, 1, 13}, {2, 30, 13}});
  Check(Concat(2), {{3, 50, 1}, {3, 50, 16}, {3, 50, 21}});
  GraphBuilder b;
  ExpectMatchesReference(b.Finish({b.Add(Concat(1), {b.Constant({2, 3}), b.Input({2, 18})})}));
}

TEST_P(Kernels, Softmax) {
  for (const int64_t length : {1, 2, 13, 16, 1001})
    Check(Normalize(Normalize::Kind::kSoftmax, 0.7), {{1, 70, length}});
  Check(Normalize(Normalize::Kind::kSoftmax, 1), {{1, 5}}, {1000, 999, -1000, -INFINITY});
  Check(Normalize(Normalize::Kind::kSoftmax, 1), {{2, 5}}, {NAN});
}

}  // namespace
}  // namespace inferry
