// Fourier transforms and complex numbers.

#include <algorithm>

#include "engine/import/fourier.h"
#include "engine/import/tflite/rules.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reshape.h"

namespace inferry {
namespace {

absl::Status ImportRfft(TfliteNode& node) {
  ASSIGN_OR_RETURN(ValueId value, node.Input(0));
  ASSIGN_OR_RETURN(const Shape lengths, node.IntegerInput(1, 2));
  const Shape shape = node.shape(value);
  const int rank = Rank(shape);
  if (rank < 2 || shape[rank - 2] == kDynamic || shape.back() == kDynamic ||
      node.type(value).dtype != DType::kFloat32 || std::ranges::min(lengths) < 1 ||
      std::ranges::max(lengths) > kLongestTransform) {
    return InvalidArgument(
        "a transform of lengths ", ToString(lengths), " on shape ", ToString(shape),
        " needs FP32 with two fixed last axes, and lengths of 1 to ", kLongestTransform);
  }
  // A longer input is truncated, and a shorter one zero-padded.
  const int64_t rows = std::min(shape[rank - 2], lengths[0]);
  const int64_t columns = std::min(shape.back(), lengths[1]);
  if (rows < shape[rank - 2] || columns < shape.back()) {
    Slice cut(rank - 1, {0, columns});
    cut.ranges[rank - 2] = {0, rows};
    ASSIGN_OR_RETURN(value, node.Add(cut, {value}));
  }
  const int64_t bins = lengths[1] / 2 + 1;
  ASSIGN_OR_RETURN(value, AddTransform(node, value, {lengths[1], columns, bins, false}));
  ASSIGN_OR_RETURN(value, node.Add(Reshape({bins, 2}, rank - 1), {value}));
  if (lengths[0] > 1) {
    ASSIGN_OR_RETURN(value, node.MoveAxis(value, -2, -3));
    ASSIGN_OR_RETURN(value, node.Add(Reshape({2 * rows}, rank - 1), {value}));
    ASSIGN_OR_RETURN(value, AddTransform(node, value, {lengths[0], rows, lengths[0], true}));
    ASSIGN_OR_RETURN(value, node.Add(Reshape({lengths[0], 2}, rank - 1), {value}));
    ASSIGN_OR_RETURN(value, node.MoveAxis(value, -2, -3));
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
