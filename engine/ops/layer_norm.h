#ifndef INFERRY_ENGINE_OPS_LAYER_NORM_H_
#define INFERRY_ENGINE_OPS_LAYER_NORM_H_

#include <cstdint>
#include <vector>

#include "engine/graph/operator.h"

namespace inferry {

// (x - mean) / sqrt(variance + epsilon) * scale + bias along the last axis. RMS norm takes the mean
// to be 0.
// Inputs: [...,C], and the constants scale [C] and bias [C].
struct LayerNorm final : Operator {
  // One work-item may take a whole line.
  static constexpr int64_t kLongestLine = 16384;

  LayerNorm(float epsilon, bool is_rms) : epsilon(epsilon), is_rms(is_rms) {}

  absl::string_view name() const override { return is_rms ? "RmsNorm" : "LayerNorm"; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override {
    return One(inputs[0]);
  }
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;
  AxisMapping Trace(const AxisQuery& query) const override {
    return {query.is_last() ? AxisRelation::kSameSize : AxisRelation::kIndependent,
            query.aligned()};
  }

  float epsilon;
  bool is_rms;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_LAYER_NORM_H_
