#ifndef INFERRY_ENGINE_OPS_GATHER_H_
#define INFERRY_ENGINE_OPS_GATHER_H_

#include <cstdint>
#include <vector>

#include "engine/graph/operator.h"

namespace inferry {

// Picks slices of the first input by the indices in the second.
struct Gather final : Operator {
  // The data as [batches, outer, indexed..., slice] and the indices as [batches, picks, indexed
  // axes] give [batches, outer, picks, slice].
  struct Layout {
    int64_t batches;
    int64_t outer;
    Shape indexed;
    int64_t slice;
    int64_t picks;
  };

  // Each index picks along `axis`. The first `batch_axes` axes are shared by both inputs.
  static Gather AlongAxis(int axis, int batch_axes) { return {axis, batch_axes, false}; }
  // The indices' last axis holds positions along the data's axes after the shared ones.
  static Gather ByTuples(int batch_axes = 0) { return {batch_axes, batch_axes, true}; }

  Gather(int axis, int batch_axes, bool by_tuples)
      : axis(axis), batch_axes(batch_axes), by_tuples(by_tuples) {}

  Gather CountingFromTheEnd() const {
    Gather result = *this;
    result.wraps = true;
    return result;
  }

  // For indices that come from the model or a request, and may be out of range.
  Gather Checked() const {
    Gather result = *this;
    result.is_checked = true;
    return result;
  }

  absl::string_view name() const override { return "Gather"; }
  Domain domain() const override { return Domain::kStored; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  bool TakesTypes(absl::Span<const DType> inputs, absl::Span<const DType> outputs) const override {
    return inputs[0] == outputs[0] && IsIntegral(inputs[1]);
  }
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;
  bool checks_operand() const override { return is_checked; }
  absl::Status CheckOperand(absl::Span<const Shape> inputs, absl::Span<const double> values,
                            int64_t zero_point) const override;
  AxisMapping Trace(const AxisQuery& query) const override;

  Layout LayoutOf(const Shape& data, const Shape& indices) const;

  int axis;
  int batch_axes;
  bool by_tuples;
  bool wraps = false;  // A negative index counts from the end.
  bool is_checked = false;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_GATHER_H_
