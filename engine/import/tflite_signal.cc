// Fourier transforms and complex numbers. A transform is a Dense layer whose weights are its basis:
// at the lengths of audio frames the matrix kernels make that as quick as the layers around it.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "engine/import/tflite_rules.h"
#include "engine/ops/conv.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reshape.h"

namespace inferry {
namespace {

constexpr int64_t kLongestTransform = 4096;  // Its basis takes 64 MiB.

// Transforms the last axis, of `samples` real numbers or complex pairs, into `bins` pairs.
absl::StatusOr<ValueId> AddTransform(TfliteNode& node, ValueId input, int64_t length,
                                     int64_t samples, int64_t bins, bool from_pairs) {
  const int64_t depth = from_pairs ? 2 * samples : samples;
  Tensor basis(DType::kFloat32, {2 * bins, depth});
  for (int64_t bin = 0; bin < bins; ++bin) {
    float* real = &basis.mutable_values<float>()[2 * bin * depth];
    float* imaginary = real + depth;
    for (int64_t sample = 0; sample < samples; ++sample) {
      const double angle = -2 * std::numbers::pi * static_cast<double>(bin * sample % length) /
                           static_cast<double>(length);
      *real++ = static_cast<float>(std::cos(angle));
      *imaginary++ = static_cast<float>(std::sin(angle));
      if (!from_pairs) continue;
      *real++ = static_cast<float>(-std::sin(angle));
      *imaginary++ = static_cast<float>(std::cos(angle));
    }
  }
  Graph& graph = node.graph();
  return node.Add(Dense(true, {}), {input, graph.AddConstant("", basis),
                                    graph.AddConstant("", Tensor(DType::kFloat32, {2 * bins}))});
}

// Swaps the two axes before the pairs in [...,A,B,2].
absl::StatusOr<ValueId> SwapAxes(TfliteNode& node, ValueId pairs) {
  Shape order(node.shape(pairs).size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[order.size() - 3], order[order.size() - 2]);
  return node.Add(Transpose(order), {pairs});
}

absl::Status ImportRfft(TfliteNode& node) {
  ASSIGN_OR_RETURN(ValueId value, node.Input(0));
  ASSIGN_OR_RETURN(const Shape lengths, node.IntegerInput(1, 2));
  const Shape shape = node.shape(value);
  const int rank = Rank(shape);
  if (rank < 2 || shape[rank - 2] == kOpen || shape.back() == kOpen ||
      node.type(value).dtype != DType::kFloat32 || std::ranges::min(lengths) < 1 ||
      std::ranges::max(lengths) > kLongestTransform) {
    return InvalidArgument(
        "a transform of lengths ", ToString(lengths), " on shape ", ToString(shape),
        " needs FP32 with two fixed last axes, and lengths of 1 to ", kLongestTransform);
  }
  // A longer input is cut. A shorter one stands for itself followed by zeros.
  const int64_t rows = std::min(shape[rank - 2], lengths[0]);
  const int64_t columns = std::min(shape.back(), lengths[1]);
  if (rows < shape[rank - 2] || columns < shape.back()) {
    Slice cut(rank - 1, {0, columns});
    cut.ranges[rank - 2] = {0, rows};
    ASSIGN_OR_RETURN(value, node.Add(cut, {value}));
  }
  const int64_t bins = lengths[1] / 2 + 1;
  ASSIGN_OR_RETURN(value, AddTransform(node, value, lengths[1], columns, bins, false));
  ASSIGN_OR_RETURN(value, node.Add(Reshape({bins, 2}, rank - 1), {value}));
  if (lengths[0] > 1) {
    ASSIGN_OR_RETURN(value, SwapAxes(node, value));
    ASSIGN_OR_RETURN(value, node.Add(Reshape({2 * rows}, rank - 1), {value}));
    ASSIGN_OR_RETURN(value, AddTransform(node, value, lengths[0], rows, lengths[0], true));
    ASSIGN_OR_RETURN(value, node.Add(Reshape({lengths[0], 2}, rank - 1), {value}));
    ASSIGN_OR_RETURN(value, SwapAxes(node, value));
  }
  return node.Emit(ComplexView(true), {value});
}

// The real (0) or the imaginary (1) part of the node's input.
absl::StatusOr<ValueId> AddPart(TfliteNode& node, int64_t part) {
  ASSIGN_OR_RETURN(ValueId value, node.Input(0));
  const int rank = Rank(node.shape(value));
  ASSIGN_OR_RETURN(value, node.Add(ComplexView(false), {value}, ElementType()));
  ASSIGN_OR_RETURN(value, node.Add(Slice(rank, {part, part + 1}), {value}));
  return node.Add(Squeeze(1U << rank), {value});
}

template <int kPart>
absl::Status ImportPart(TfliteNode& node) {
  ASSIGN_OR_RETURN(const ValueId part, AddPart(node, kPart));
  return node.EmitSame(part);
}

absl::Status ImportComplexAbs(TfliteNode& node) {
  ASSIGN_OR_RETURN(const ValueId real, AddPart(node, 0));
  ASSIGN_OR_RETURN(const ValueId imaginary, AddPart(node, 1));
  return node.Emit(Elementwise(kHypot), {real, imaginary});
}

constexpr TfliteRule kRules[] = {
    {"COMPLEX_ABS", ImportComplexAbs},
    {"IMAG", ImportPart<1>},
    {"REAL", ImportPart<0>},
    {"RFFT2D", ImportRfft},
};

}  // namespace

absl::Span<const TfliteRule> TfliteSignalRules() { return kRules; }

}  // namespace inferry
