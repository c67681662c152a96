#include "engine/ops/pool.h"

#include <cstdint>

#include "engine/base/status_macros.h"

namespace inferry {
namespace {

// The positions that one window covers along an axis.
struct Taps {
  std::vector<int64_t> inside;
  int64_t with_margins = 0;
};

Taps TapsAt(const WindowAxis& axis, int64_t output_position, int64_t input_size) {
  Taps taps;
  for (int64_t k = 0; k < axis.size; ++k) {
    const int64_t position = output_position * axis.stride - axis.margin_before + k * axis.dilation;
    if (position >= 0 && position < input_size) taps.inside.push_back(position);
    if (position < input_size + axis.margin_after) ++taps.with_margins;
  }
  return taps;
}

}  // namespace

absl::string_view Pool::name() const {
  return kind == Kind::kMax           ? "MaxPool"
         : kind == Kind::kMaxPosition ? "MaxPosition"
                                      : "AveragePool";
}

bool Pool::TakesTypes(absl::Span<const DType> inputs, absl::Span<const DType> outputs) const {
  return kind != Kind::kMaxPosition ||
         (inputs[0] == DType::kFloat32 && outputs[0] == DType::kInt64);
}

absl::StatusOr<std::vector<Shape>> Pool::InferShapes(absl::Span<const Shape> inputs) const {
  ASSIGN_OR_RETURN(const Shape output, window.OutputShape(inputs[0]));
  return One(output);
}

AxisMapping Pool::Trace(const AxisQuery& query) const {
  return query.is_last() ? AxisMapping{AxisRelation::kIndependent, query.axis}
                         : window.Trace(query);
}

void Pool::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const Shape in = AsImage(inputs[0].shape());
  const Shape out = AsImage(outputs[0].shape());
  for (int64_t pixel = 0; pixel < out[0] * out[1] * out[2]; ++pixel) {
    const Taps rows = TapsAt(window.Fitted(window.y, in[1]), pixel / out[2] % out[1], in[1]);
    const Taps columns = TapsAt(window.Fitted(window.x, in[2]), pixel % out[2], in[2]);
    const int64_t count = kind == Kind::kAverage
                              ? std::ssize(rows.inside) * std::ssize(columns.inside)
                              : rows.with_margins * columns.with_margins;
    const float* image =
        &inputs[0].values<float>()[pixel / (out[1] * out[2]) * in[1] * in[2] * in[3]];
    for (int64_t channel = 0; channel < out[3]; ++channel) {
      double sum = 0;
      float largest = 0;
      int64_t best = 0;
      bool is_first = true;
      for (const int64_t y : rows.inside) {
        for (const int64_t x : columns.inside) {
          const float value = image[(y * in[2] + x) * in[3] + channel];
          sum += value;
          if (!std::exchange(is_first, false) && !(value > largest)) continue;
          largest = value;
          best = y * in[2] + x;
        }
      }
      const int64_t at = pixel * out[3] + channel;
      if (kind == Kind::kMaxPosition) {
        outputs[0].mutable_values<int64_t>()[at] = best;
      } else {
        outputs[0].mutable_values<float>()[at] = clamp(
            kind == Kind::kMax || is_first ? largest
                                           : static_cast<float>(sum / static_cast<double>(count)));
      }
    }
  }
}

}  // namespace inferry
