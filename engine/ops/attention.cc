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
  std::array<Shape, 3> operands;
  for (const auto port : {Attention::kQuery, Attention::kKey, Attention::kValue}) {
    ASSIGN_OR_RETURN(operands[port], ShapeAfter(op.views[port], inputs[port]));
    if (port != Attention::kQuery && op.group > 1) operands[port].end()[-3] *= op.group;
  }
  auto& [queries, keys, values] = operands;
  std::swap(keys[keys.size() - 2], keys.back());
  ASSIGN_OR_RETURN(std::vector<Shape> terms, MatMul().InferShapes({queries, keys}));
  terms.insert(terms.end(), inputs.begin() + Attention::kMask, inputs.end());
  ASSIGN_OR_RETURN(const Shape scores, BroadcastShape(terms));
  ASSIGN_OR_RETURN(const std::vector<Shape> result, MatMul().InferShapes({scores, values}));
  return std::array{scores, result[0]};
}

}  // namespace

std::optional<size_t> Attention::InputOf(int port, size_t inputs) {
  const bool has_mask = inputs == kMask + 1 || inputs == kOutput;
  const size_t index = port > kMask && !has_mask ? port - 1 : port;
  return index < inputs && (port != kMask || has_mask) ? std::optional(index) : std::nullopt;
}

Shape Attention::OperandShape(absl::Span<const Shape> inputs, Port port) const {
  return *ShapeAfter(views[port], inputs[port]);
}

absl::StatusOr<std::vector<Shape>> Attention::InferShapes(absl::Span<const Shape> inputs) const {
  ASSIGN_OR_RETURN(const auto shapes, ScoresAndResult(*this, inputs));
  return One(Permuted(shapes[1], output_order));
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
    const StridedView view = ViewThrough(views[port], inputs[port]).value_or(StridedView());
    layout.strides[port] = view.strides;
    layout.starts[port] = view.start;
  }
  for (int port = kMask; port < kOutput; ++port) {
    const std::optional<size_t> input = InputOf(port, inputs.size());
    layout.strides[port] = BroadcastStrides(input ? inputs[*input] : Shape(), layout.scores);
  }
  layout.strides[kOutput] =
      Permuted(DenseStrides(Permuted(result, output_order)), Inverse(output_order));
  if (group == 1) return layout;
  layout.scores.end()[-3] /= group;
  layout.scores.insert(layout.scores.end() - 2, group);
  for (int port = 0; port <= kOutput; ++port) {
    Shape& strides = layout.strides[port];
    const bool is_shared = port == kKey || port == kValue;
    const int64_t stride = strides.end()[-3];
    strides.end()[-3] *= is_shared ? 1 : group;
    strides.insert(strides.end() - 2, is_shared ? 0 : stride);
  }
  return layout;
}

void Attention::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const Layout layout = LayoutFor(ShapesOf(inputs));
  const Shape leading = MatMul::LeadingAxes(layout.scores);
  const int64_t queries = layout.scores[leading.size()];
  std::vector<double> weights(layout.scores.back());
  for (int64_t line = 0; line < ElementCount(leading) * queries; ++line) {
    // Where the query's row starts, or else the first key's.
    std::array<int64_t, kOutput + 1> starts{};
    for (int port = 0; port <= kOutput; ++port) {
      const Shape& strides = layout.strides[port];
      starts[port] = StridedPosition(line / queries, leading, MatMul::LeadingAxes(strides)) +
                     (port < kMask ? layout.starts[port] : 0) +
                     (port == kKey || port == kValue ? 0 : line % queries * strides.end()[-2]);
    }
    const auto row_of = [&](Port port, int64_t key) {
      return &inputs[port].values<float>()[starts[port] + key * layout.strides[port].end()[-2]];
    };
    const auto term = [&](Port port, int64_t key) {
      const std::optional<size_t> input = InputOf(port, inputs.size());
      return input
                 ? inputs[*input].values<float>()[starts[port] + key * layout.strides[port].back()]
                 : 0;
    };
    const float* q = row_of(kQuery, 0);
    for (int64_t key = 0; key < std::ssize(weights); ++key) {
      const float* k = row_of(kKey, key);
      double sum = 0;
      for (int64_t i = 0; i < layout.depth; ++i) sum += static_cast<double>(q[i]) * k[i];
      const float position = term(kPositions, key);
      const bool is_seen = term(kFirstSeen, key) <= position && position <= term(kLastSeen, key);
      // In FP32, so that a large mask absorbs the score.
      const float added =
          is_seen ? term(kMask, key) : fill + (replaces_scores ? term(kMask, key) : 0);
      const bool is_replaced = replaces_scores && added <= kAbsorbingFill;
      weights[key] = is_replaced ? added : static_cast<float>(sum * scale) + added;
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
    float* output = outputs[0].mutable_values<float>().data() + starts[kOutput];
    for (const double sum : sums)
      *output++ = zeroes_nans && std::isnan(total) ? 0 : static_cast<float>(sum / total);
  }
}

}  // namespace inferry
