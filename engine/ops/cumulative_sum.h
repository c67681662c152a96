#ifndef INFERRY_ENGINE_OPS_CUMULATIVE_SUM_H_
#define INFERRY_ENGINE_OPS_CUMULATIVE_SUM_H_

#include <vector>

#include "engine/graph/operator.h"

namespace inferry {

// Each element plus all before it along an axis, added in order.
struct CumulativeSum final : Operator {
  explicit CumulativeSum(int axis) : axis(axis) {}

  absl::string_view name() const override { return "CumulativeSum"; }
  Domain domain() const override { return Domain::kInteger; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override {
    return One(inputs[0]);
  }
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;
  AxisMapping Trace(const AxisQuery& query) const override {
    return {query.axis == axis ? AxisRelation::kSameSize : AxisRelation::kIndependent, query.axis};
  }

  int axis;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_CUMULATIVE_SUM_H_
