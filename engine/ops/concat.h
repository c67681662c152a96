#ifndef INFERRY_ENGINE_OPS_CONCAT_H_
#define INFERRY_ENGINE_OPS_CONCAT_H_

#include <vector>

#include "engine/graph/operator.h"

namespace inferry {

struct Concat final : Operator {
  explicit Concat(int axis) : axis(axis) {}

  absl::string_view name() const override { return "Concat"; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;

  int axis;  // An axis of the first input, from 0.
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_CONCAT_H_
