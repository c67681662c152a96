#include "engine/ops/overlap_add.h"

#include "engine/core/status_macros.h"

namespace inferry {

absl::StatusOr<std::vector<Shape>> OverlapAdd::InferShapes(absl::Span<const Shape> inputs) const {
  const Shape& in = inputs[0];
  RETURN_IF_ERROR(window.OutputShape({1, kOpen, kOpen, 1}).status());
  const int64_t channels = ElementCount(inputs[1]);
  if (channels == kOpen ||
      !Compatible(in, {kOpen, kOpen, kOpen, window.y.size * window.x.size * channels})) {
    return InvalidArgument("patches of shape ", ToString(in), " do not fit a bias of shape ",
                           ToString(inputs[1]));
  }
  const auto size = [&](int64_t given, int64_t input, const WindowAxis& axis) {
    if (given != kOpen || input == kOpen) return given;
    return window.padding == Padding::kSame ? input * axis.stride
                                            : (input - 1) * axis.stride + axis.size;
  };
  const Shape output = {in[0], size(height, in[1], window.y), size(width, in[2], window.x),
                        channels};
  RETURN_IF_ERROR(CheckShape(output));
  RETURN_IF_ERROR(window.OutputShape(output).status());
  return One(output);
}

void OverlapAdd::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const Shape& in = inputs[0].shape();
  const Shape& out = outputs[0].shape();
  const Shape back = *window.OutputShape(out);
  const absl::Span<float> output = outputs[0].mutable_values<float>();
  for (size_t i = 0; i < output.size(); ++i) output[i] = inputs[1].values<float>()[i % out[3]];

  const float* patch = inputs[0].values<float>().data();
  for (int64_t pixel = 0; pixel < in[0] * in[1] * in[2]; ++pixel) {
    const int64_t top =
        pixel / in[2] % in[1] * window.y.stride - window.y.PaddingBefore(out[1], back[1]);
    const int64_t left = pixel % in[2] * window.x.stride - window.x.PaddingBefore(out[2], back[2]);
    for (int64_t y = top; y < top + window.y.size; ++y) {
      for (int64_t x = left; x < left + window.x.size; ++x, patch += out[3]) {
        if (y < 0 || y >= out[1] || x < 0 || x >= out[2]) continue;
        float* sums = &output[((pixel / (in[1] * in[2]) * out[1] + y) * out[2] + x) * out[3]];
        for (int64_t channel = 0; channel < out[3]; ++channel) sums[channel] += patch[channel];
      }
    }
  }
  for (float& value : output) value = clamp(value);
}

}  // namespace inferry
