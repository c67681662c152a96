#ifndef INFERRY_ENGINE_OPS_RESHAPE_H_
#define INFERRY_ENGINE_OPS_RESHAPE_H_

#include <utility>
#include <vector>

#include "engine/graph/operator.h"

namespace inferry {

// An operator that keeps the elements as they are and only changes the shape.
struct ShapeChange : Operator {
  Placement placement() const final { return Placement::kAlias; }
  Domain domain() const final { return Domain::kStored; }
  bool TakesTypes(absl::Span<const DType> inputs, absl::Span<const DType> outputs) const override {
    return inputs[0] == outputs[0];
  }
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const final;
  // Needs known shapes.
  AxisMapping Trace(const AxisQuery& query) const final;
};

struct Reshape final : ShapeChange {
  explicit Reshape(Shape target, int kept_axes = 0)
      : target(std::move(target)), kept_axes(kept_axes) {}

  absl::string_view name() const override { return "Reshape"; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;

  Shape target;   // One size may be kDynamic: it is inferred.
  int kept_axes;  // Leading input axes, kept in front of the target.
};

// Adds axes of size 1.
struct Unsqueeze final : ShapeChange {
  explicit Unsqueeze(AxisSet axes) : axes(axes) {}

  absl::string_view name() const override { return "Unsqueeze"; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;

  AxisSet axes;  // Of the output.
};

// Reinterprets complex numbers as FP32 with a last axis of (real, imaginary), or the reverse.
struct ComplexView final : ShapeChange {
  explicit ComplexView(bool to_complex) : to_complex(to_complex) {}

  absl::string_view name() const override { return to_complex ? "AsComplex" : "AsPairs"; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  bool TakesTypes(absl::Span<const DType> inputs, absl::Span<const DType> outputs) const override {
    return (to_complex ? outputs : inputs)[0] == DType::kComplex64 &&
           (to_complex ? inputs : outputs)[0] == DType::kFloat32;
  }

  bool to_complex;
};

// Drops axes of size 1.
struct Squeeze final : ShapeChange {
  explicit Squeeze(AxisSet axes) : axes(axes) {}
  // A squeeze without listed axes: drops every axis of size 1.
  static Squeeze AllOnes(const Shape& input);

  absl::string_view name() const override { return "Squeeze"; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;

  AxisSet axes;
  bool has_implicit_axes = false;
  AxisSet dynamic_axes;  // These are kept, so must not have size 1.
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_RESHAPE_H_
