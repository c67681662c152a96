#ifndef INFERRY_ENGINE_OPS_DYNAMIC_QUANTIZATION_H_
#define INFERRY_ENGINE_OPS_DYNAMIC_QUANTIZATION_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "engine/graph/operator.h"

namespace inferry {

// Dynamic quantization maps a float tensor to 256 levels that span its own values and 0, as ONNX's
// DynamicQuantizeLinear does. The span is that of one item, or with `per_row` that of each line
// along the last axis. No item's result therefore depends on the rest of its batch.

// The tensor after rounding to those levels, still in FP32. Importers write this, and
// LowerDynamicQuantization replaces it with the operators below.
struct DynamicQuantize final : Operator {
  explicit DynamicQuantize(bool per_row) : per_row(per_row) {}

  absl::string_view name() const override { return "DynamicQuantize"; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;
  AxisMapping Trace(const AxisQuery& query) const override {
    return {query.is_last() ? AxisRelation::kSameSize : AxisRelation::kIndependent, query.axis};
  }

  bool per_row;
};

// From [...,C] to each line's scale and zero point, both FP32 [...,1]. A value that is not finite
// makes its scale NaN.
struct QuantizationParameters final : Operator {
  explicit QuantizationParameters(bool per_row) : per_row(per_row) {}

  absl::string_view name() const override { return "Range"; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;

  bool per_row;
};

// A Conv or a Dense that quantizes its FP32 input, and sums products with its 8-bit weights in
// integers. The bias, the epilogue and the output are FP32.
// Inputs: those of the layer, then its input's scales and zero points. A Conv's are per item.
struct DynamicLayer final : Operator {
  explicit DynamicLayer(OperatorPtr layer) : layer(std::move(layer)) {}

  absl::string_view name() const override {
    return layer->name() == "Conv" ? "ConvInt8" : "DenseInt8";
  }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override {
    return layer->InferShapes(inputs.first(inputs.size() - 2));
  }
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;
  int64_t MultiplyAddsPerOutput(absl::Span<const Shape> inputs) const override {
    return layer->MultiplyAddsPerOutput(inputs);
  }

  OperatorPtr layer;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_DYNAMIC_QUANTIZATION_H_
