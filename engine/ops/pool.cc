#include "engine/ops/pool.h"

#include <algorithm>
#include <cstdint>
#include <limits>

#include "engine/core/status_macros.h"

namespace inferry {

absl::StatusOr<std::vector<Shape>> Pool::InferShapes(absl::Span<const Shape> inputs) const {
  if (window.y.dilation != 1 || window.x.dilation != 1) {
    return absl::UnimplementedError("pooling windows cannot be dilated");
  }
  ASSIGN_OR_RETURN(const Shape output, window.OutputShape(inputs[0]));
  return One(output);
}

void Pool::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const Shape& in = inputs[0].shape();
  const Shape& out = outputs[0].shape();
  const absl::Span<const float> input = inputs[0].values<float>();
  float* output = outputs[0].mutable_values<float>().data();

  for (int64_t pixel = 0; pixel < out[0] * out[1] * out[2]; ++pixel) {
    const int64_t image = pixel / (out[1] * out[2]);
    const int64_t top =
        pixel / out[2] % out[1] * window.y.stride - window.y.PaddingBefore(in[1], out[1]);
    const int64_t left = pixel % out[2] * window.x.stride - window.x.PaddingBefore(in[2], out[2]);
    for (int64_t channel = 0; channel < out[3]; ++channel) {
      double sum = 0;
      float largest = -std::numeric_limits<float>::infinity();
      int count = 0;
      for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + window.y.size, in[1]); ++y) {
        for (int64_t x = std::max<int64_t>(left, 0); x < std::min(left + window.x.size, in[2]);
             ++x) {
          const float value = input[((image * in[1] + y) * in[2] + x) * in[3] + channel];
          sum += value;
          largest = std::max(largest, value);
          ++count;
        }
      }
      *output++ = clamp(kind == Kind::kMax ? largest : static_cast<float>(sum / count));
    }
  }
}

}  // namespace inferry
