#ifndef INFERRY_ENGINE_OPS_RESHAPE_H_
#define INFERRY_ENGINE_OPS_RESHAPE_H_

#include <utility>
#include <vector>

#include "engine/graph/operator.h"
#include "engine/ops/reduce.h"

namespace inferry {

// An operator that keeps the elements as they are and only changes the shape.
struct ShapeChange : Operator {
  Placement placement() const final { return Placement::kAlias; }
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const final;
};

struct Reshape final : ShapeChange {
  explicit Reshape(Shape target) : target(std::move(target)) {}

  absl::string_view name() const override { return "Reshape"; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;

  Shape target;  // One size may be kOpen: it takes what the others leave.
};

// Drops axes of size 1.
struct Squeeze final : ShapeChange {
  explicit Squeeze(AxisSet axes) : axes(axes) {}

  absl::string_view name() const override { return "Squeeze"; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;

  AxisSet axes;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_RESHAPE_H_
