#include "engine/ops/attention.h"

#include <algorithm>
#include <cmath>

#include "engine/base/status_macros.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/matmul.h"

namespace inferry {
namespace {

// Infers both shapes through the unfused operators, so that errors match theirs.
absl::StatusOr<std::array<Shape, 2>> ScoresAndResult(const Attention& op,
                                                     absl::Span<const Shape> inputs) {
  Shape keys = op.OperandShape(inputs, Attention::kKey);
  std::swap(keys[keys.size() - 2], keys.back());
  ASSIGN_OR_RETURN(std::vector<Shape> terms,
                   MatMul().InferShapes({op.OperandShape(inputs, Attention::kQuery), keys}));
  if (inputs.size() > Attention::kMask) terms.push_back(inputs[Attention::kMask]);
  ASSIGN_OR_RETURN(const Shape scores, BroadcastShape(terms));
  ASSIGN_OR_RETURN(const std::vector<Shape> result,
                   MatMul().InferShapes({scores, op.OperandShape(inputs, Attention::kValue)}));
  return std::array{scores, result[0]};
}

}  // namespace

Shape Attention::OperandShape(absl::Span<const Shape> inputs, Port port) const {
  Shape shape = Permuted(inputs[port], input_orders[port]);
  if (is_packed) shape.back() /= 3;
  return shape;
}

absl::StatusOr<std::vector<Shape>> Attention::InferShapes(absl::Span<const Shape> inputs) const {
  ASSIGN_OR_RETURN(const auto shapes, ScoresAndResult(*this, inputs));
  return One(Permuted(shapes[1], output_order));
}

AxisMapping Attention::Trace(const AxisQuery& query) const {
  const int rows = Rank(output_order) - 2;
  const bool is_rows = query.input == kQuery ? query.axis == input_orders[kQuery][rows]
                                             : query.input == kMask && query.aligned() == rows;
  if (!is_rows || query.size() == 1) return {};
  return {AxisRelation::kSameSize, static_cast<int>(Inverse(output_order)[rows])};
}

int64_t Attention::MultiplyAddsPerOutput(absl::Span<const Shape> inputs) const {
  const Shape values = OperandShape(inputs, kValue);
  return values[values.size() - 2] * (OperandShape(inputs, kKey).back() + values.back()) /
         values.back();
}

Attention::Layout Attention::LayoutFor(absl::Span<const Shape> inputs) const {
  const auto [scores, result] = *ScoresAndResult(*this, inputs);
  Layout layout = {result, OperandShape(inputs, kKey).back(), result.back()};
  layout.scores.back() = scores.back();
  for (const Port port : {kQuery, kKey, kValue}) {
    layout.strides[port] =
        Permuted(BroadcastStrides(inputs[port], inputs[port]), input_orders[port]);
    layout.starts[port] = is_packed ? port * layout.depth : 0;
  }
  layout.strides[kMask] =
      BroadcastStrides(inputs.size() > kMask ? inputs[kMask] : Shape(), layout.scores);
  layout.strides[kOutput] =
      Permuted(DenseStrides(Permuted(result, output_order)), Inverse(output_order));
  return layout;
}

void Attention::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const Layout layout = LayoutFor(ShapesOf(inputs));
  const Shape leading = MatMul::LeadingAxes(layout.scores);
  const int64_t queries = layout.scores[leading.size()];
  std::vector<double> weights(layout.scores.back());
  for (int64_t line = 0; line < ElementCount(leading) * queries; ++line) {
    const auto at = [&](Port port, int64_t row) {
      const Shape& strides = layout.strides[port];
      return StridedPosition(line / queries, leading, MatMul::LeadingAxes(strides)) +
             row * strides[leading.size()] + (port < kMask ? layout.starts[port] : 0);
    };
    const auto row_of = [&](Port port, int64_t row) {
      return inputs[port].values<float>().data() + at(port, row);
    };
    const int64_t query = line % queries;
    const float* q = row_of(kQuery, query);
    for (int64_t key = 0; key < std::ssize(weights); ++key) {
      const float* k = row_of(kKey, key);
      double sum = 0;
      for (int64_t i = 0; i < layout.depth; ++i) sum += static_cast<double>(q[i]) * k[i];
      // In FP32, so that a large mask absorbs the score.
      weights[key] =
          static_cast<float>(sum * scale) +
          (inputs.size() > kMask ? row_of(kMask, query)[key * layout.strides[kMask].back()] : 0);
    }
    const double largest = std::ranges::max(weights);
    double total = 0;
    std::vector<double> sums(layout.value_depth);
    for (int64_t key = 0; key < std::ssize(weights); ++key) {
      const double weight = std::exp(weights[key] - largest);
      const float* v = row_of(kValue, key);
      total += weight;
      for (double& sum : sums) sum += weight * *v++;
    }
    float* output = outputs[0].mutable_values<float>().data() + at(kOutput, query);
    for (const double sum : sums)
      *output++ = zeroes_nans && std::isnan(total) ? 0 : static_cast<float>(sum / total);
  }
}

}  // namespace inferry
