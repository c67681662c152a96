#ifndef INFERRY_ENGINE_OPS_ATTENTION_H_
#define INFERRY_ENGINE_OPS_ATTENTION_H_

#include <array>
#include <cstdint>
#include <vector>

#include "engine/graph/operator.h"

namespace inferry {

// softmax(scale * Q K^T + mask) V, for Q [...,M,D], K [...,N,D], V [...,N,E] and an optional mask
// [...,M,N], with broadcasting. Only a pass makes it, once the model's signature is known.
struct Attention final : Operator {
  enum Port { kQuery, kKey, kValue, kMask, kOutput };

  // Kernels keep a head's D and E elements in registers.
  static constexpr int64_t kWidestHead = 128;

  // Sizes and strides for given input shapes.
  struct Layout {
    Shape scores;  // [...,M,N]
    int64_t depth;
    int64_t value_depth;
    std::array<Shape, 5> strides;   // By port, in the axis order above.
    std::array<int64_t, 3> starts;  // Of Q, K and V.
  };

  absl::string_view name() const override { return "Attention"; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;
  // Traces only the query rows.
  AxisMapping Trace(const AxisQuery& query) const override;
  int64_t MultiplyAddsPerOutput(absl::Span<const Shape> inputs) const override;

  // The shape of Q, K or V.
  Shape OperandShape(absl::Span<const Shape> inputs, Port port) const;
  // The shapes are known, and have passed InferShapes.
  Layout LayoutFor(absl::Span<const Shape> inputs) const;

  float scale = 1;
  // Transpositions from the inputs to Q, K and V, and from the result to the output, so that heads
  // need no copies. Each keeps the last axis in place.
  std::array<Shape, 3> input_orders;
  Shape output_order;
  // The three inputs are one tensor, with Q, K and V side by side along its last axis.
  bool is_packed = false;
  // A query whose softmax is NaN, as when all its keys are masked, yields zeros. PyTorch does this.
  bool zeroes_nans = false;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_ATTENTION_H_
