#include "engine/ops/dynamic_quantization.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/base/status_macros.h"
#include "engine/ops/elementwise.h"

namespace inferry {
namespace {

absl::Status CheckLines(const Shape& shape) {
  return shape.empty() ? InvalidArgument("a scalar cannot be quantized by its own range")
                       : absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Shape>> DynamicQuantize::InferShapes(
    absl::Span<const Shape> inputs) const {
  RETURN_IF_ERROR(CheckLines(inputs[0]));
  return One(inputs[0]);
}

void DynamicQuantize::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  Shape lines = inputs[0].shape();
  lines.back() = 1;
  Tensor parameters[] = {{DType::kFloat32, lines}, {DType::kFloat32, lines}};
  QuantizationParameters(per_row).Evaluate(inputs, absl::MakeSpan(parameters));
  Elementwise(kFakeQuantize).Evaluate({inputs[0], parameters[0], parameters[1]}, outputs);
}

absl::StatusOr<std::vector<Shape>> QuantizationParameters::InferShapes(
    absl::Span<const Shape> inputs) const {
  RETURN_IF_ERROR(CheckLines(inputs[0]));
  Shape lines = inputs[0];
  lines.back() = 1;
  return std::vector{lines, lines};
}

void QuantizationParameters::Evaluate(absl::Span<const Tensor> inputs,
                                      absl::Span<Tensor> outputs) const {
  const absl::Span<const float> values = inputs[0].values<float>();
  const size_t width = inputs[0].shape().back();
  const size_t span = per_row ? width : values.size();
  for (size_t start = 0; start < values.size(); start += span) {
    float least = 0;
    float most = 0;
    float poison = 0;
    for (const float value : values.subspan(start, span))
      least = std::min(least, value), most = std::max(most, value), poison += value * 0;
    float scale = (most - least) / 255 + poison;
    if (scale < std::numeric_limits<float>::min()) scale = 1;
    std::fill_n(&outputs[0].mutable_values<float>()[start / width], span / width, scale);
    std::fill_n(&outputs[1].mutable_values<float>()[start / width], span / width,
                std::nearbyint(0 - least / scale));
  }
}

void DynamicLayer::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  std::vector<Tensor> operands(inputs.begin(), inputs.end() - 2);
  operands[0] = Tensor(DType::kFloat32, inputs[0].shape());
  Elementwise(kFakeQuantize)
      .Evaluate({inputs[0], inputs.end()[-2], inputs.back()}, {operands.data(), 1});
  layer->Evaluate(operands, outputs);
}

}  // namespace inferry
