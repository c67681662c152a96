#ifndef INFERRY_ENGINE_OPS_SOFTMAX_H_
#define INFERRY_ENGINE_OPS_SOFTMAX_H_

#include <vector>

#include "engine/graph/operator.h"

namespace inferry {

// exp(beta * x), scaled to sum to 1 along the last axis.
struct Softmax final : Operator {
  explicit Softmax(float beta) : beta(beta) {}

  absl::string_view name() const override { return "Softmax"; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;
  bool MixesRows(absl::Span<const Shape> inputs) const override { return inputs[0].size() == 1; }

  float beta;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_SOFTMAX_H_
