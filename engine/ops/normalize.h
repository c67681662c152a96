#ifndef INFERRY_ENGINE_OPS_NORMALIZE_H_
#define INFERRY_ENGINE_OPS_NORMALIZE_H_

#include <vector>

#include "engine/graph/operator.h"

namespace inferry {

// Normalizes each line along the last axis.
struct Normalize final : Operator {
  enum class Kind {
    kSoftmax,     // exp(beta * x) / sum(exp(beta * x)).
    kLogSoftmax,  // The logarithm of that.
    kL2,          // x / max(L2 norm, kSmallestLength).
  };
  static constexpr float kSmallestLength = 1e-6F;

  explicit Normalize(Kind kind, float beta = 1) : kind(kind), beta(beta) {}

  absl::string_view name() const override {
    return kind == Kind::kSoftmax ? "Softmax" : kind == Kind::kL2 ? "L2Normalize" : "LogSoftmax";
  }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;
  AxisMapping Trace(const AxisQuery& query) const override {
    return {query.is_last() ? AxisRelation::kSameSize : AxisRelation::kIndependent, query.axis};
  }

  Kind kind;
  float beta;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_NORMALIZE_H_
