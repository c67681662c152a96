#ifndef INFERRY_ENGINE_OPS_ELEMENTWISE_H_
#define INFERRY_ENGINE_OPS_ELEMENTWISE_H_

#include <cstdint>
#include <vector>

#include "engine/graph/operator.h"
#include "engine/ops/scalar_function.h"

namespace inferry {

// An axis is independent unless it is broadcast.
AxisMapping TraceBroadcast(const AxisQuery& query);

// clamp(function(inputs...)), with NumPy's broadcasting.
struct Elementwise final : Operator {
  // Which values of the second operand fail a run.
  enum class Refusal { kNone, kZeroDivisor, kNegativeExponent };

  explicit Elementwise(const ScalarFunction& function, Clamp clamp = {},
                       Refusal refusal = Refusal::kNone)
      : function(&function), clamp(clamp), refusal(refusal) {}

  absl::string_view name() const override;
  Domain domain() const override {
    return function->whole == nullptr ? Domain::kFloat : Domain::kInteger;
  }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;
  bool checks_operand() const override { return refusal != Refusal::kNone; }
  absl::Status CheckOperand(absl::Span<const Shape> inputs, absl::Span<const double> values,
                            int64_t zero_point) const override;

  AxisMapping Trace(const AxisQuery& query) const override { return TraceBroadcast(query); }

  const ScalarFunction* function;
  Clamp clamp;
  Refusal refusal;
};

absl::StatusOr<Shape> BroadcastShape(absl::Span<const Shape> inputs);

// The stride of `input` along each axis of `output`: 0 where it is broadcast.
Shape BroadcastStrides(const Shape& input, const Shape& output);

// The offset of row-major `position` of `shape` under the given strides.
int64_t StridedPosition(int64_t position, const Shape& shape, const Shape& strides);

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_ELEMENTWISE_H_
