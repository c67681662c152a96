#ifndef INFERRY_ENGINE_OPS_REDUCE_H_
#define INFERRY_ENGINE_OPS_REDUCE_H_

#include <bitset>
#include <vector>

#include "engine/graph/operator.h"

namespace inferry {

using AxisSet = std::bitset<kMaxRank>;

// The mean over some axes.
struct Reduce final : Operator {
  Reduce(AxisSet axes, bool keep_axes) : axes(axes), keep_axes(keep_axes) {}

  absl::string_view name() const override { return "Mean"; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;

  AxisSet axes;
  bool keep_axes;  // Reduced axes stay, with size 1.
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_REDUCE_H_
