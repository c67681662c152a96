#ifndef INFERRY_ENGINE_OPS_ELEMENTWISE_H_
#define INFERRY_ENGINE_OPS_ELEMENTWISE_H_

#include <cstdint>
#include <vector>

#include "engine/graph/operator.h"
#include "engine/ops/scalar_function.h"

namespace inferry {

// An axis stays apart unless broadcasting stretches it.
AxisMapping TraceBroadcast(const AxisQuery& query);

// clamp(function(inputs...)), with NumPy's broadcasting.
struct Elementwise final : Operator {
  // The second operand that fails a run.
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

// The step through `input` for each axis of `output`: 0 where the input is broadcast.
Shape BroadcastStrides(const Shape& input, const Shape& output);

// Where a row-major position in `shape` lands in a tensor with the given strides.
int64_t StridedPosition(int64_t position, const Shape& shape, const Shape& strides);

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_ELEMENTWISE_H_
