#ifndef INFERRY_ENGINE_OPS_RANKING_H_
#define INFERRY_ENGINE_OPS_RANKING_H_

#include <cstdint>
#include <vector>

#include "engine/graph/operator.h"

namespace inferry {

// Of equal values, the one with the lower index ranks first. Quantized values rank as stored.

// The index of the largest or the smallest value along an axis, which is dropped.
struct ArgExtreme final : Operator {
  ArgExtreme(int axis, bool largest) : axis(axis), largest(largest) {}

  absl::string_view name() const override { return largest ? "ArgMax" : "ArgMin"; }
  Domain domain() const override { return Domain::kStored; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  bool TakesTypes(absl::Span<const DType> inputs, absl::Span<const DType> outputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;

  AxisMapping Trace(const AxisQuery& query) const override {
    if (query.axis == axis) return {};
    return {AxisRelation::kIndependent, query.axis - (query.axis > axis ? 1 : 0)};
  }

  int axis;
  bool largest;
};

// The INT32 indices of the k largest values along the last axis, from the largest down.
struct TopIndices final : Operator {
  explicit TopIndices(int64_t k) : k(k) {}

  absl::string_view name() const override { return "TopIndices"; }
  Domain domain() const override { return Domain::kStored; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  bool TakesTypes(absl::Span<const DType> inputs, absl::Span<const DType> outputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;

  AxisMapping Trace(const AxisQuery& query) const override {
    return {query.is_last() ? AxisRelation::kNone : AxisRelation::kIndependent, query.axis};
  }

  int64_t k;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_RANKING_H_
