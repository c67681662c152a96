#include "engine/ops/overlap_add.h"

#include "engine/base/status_macros.h"

namespace inferry {

absl::StatusOr<std::vector<Shape>> OverlapAdd::InferShapes(absl::Span<const Shape> inputs) const {
  const Shape in = AsImage(inputs[0]);
  RETURN_IF_ERROR(window.OutputShape(Shape(inputs[0].size(), kDynamic)).status());
  const int64_t channels = ElementCount(inputs[1]);
  if (channels == kDynamic ||
      !Compatible(in, {kDynamic, kDynamic, kDynamic, window.y.size * window.x.size * channels})) {
    return InvalidArgument("patches of shape ", ToString(in), " do not fit a bias of shape ",
                           ToString(inputs[1]));
  }
  Shape output = {in[0], height, width, channels};
  for (const auto& [index, axis] : {std::pair(1, window.y), {2, window.x}}) {
    int64_t& size = output[index];
    if (size == kUnknown || (size == kDynamic && in[index] == kDynamic)) {
      size = kDynamic;
      continue;
    }
    if (size == kDynamic) {
      size = window.padding == Padding::kSame ? in[index] * axis.stride
                                              : (in[index] - 1) * axis.stride + axis.span() -
                                                    axis.margin_before - axis.margin_after;
    }
    if (size < 1) return InvalidArgument("the padding leaves nothing of ", ToString(inputs[0]));
  }
  if (inputs[0].size() == 3) output.erase(output.begin() + 1);
  return One(output);
}

AxisMapping OverlapAdd::Trace(const AxisQuery& query) const {
  if (query.input > 0 || query.is_last()) return {};
  return {query.axis == 0 ? AxisRelation::kIndependent : AxisRelation::kFollows, query.axis};
}

void OverlapAdd::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const Shape in = AsImage(inputs[0].shape());
  const Shape out = AsImage(outputs[0].shape());
  const WindowAxis down = window.Fitted(window.y, out[1]);
  const WindowAxis across = window.Fitted(window.x, out[2]);
  const absl::Span<float> output = outputs[0].mutable_values<float>();
  for (size_t i = 0; i < output.size(); ++i) output[i] = inputs[1].values<float>()[i % out[3]];

  const float* patch = inputs[0].values<float>().data();
  for (int64_t pixel = 0; pixel < in[0] * in[1] * in[2]; ++pixel) {
    const int64_t top = pixel / in[2] % in[1] * down.stride - down.margin_before;
    const int64_t left = pixel % in[2] * across.stride - across.margin_before;
    for (int64_t y = top; y < top + down.span(); y += down.dilation) {
      for (int64_t x = left; x < left + across.span(); x += across.dilation, patch += out[3]) {
        if (y < 0 || y >= out[1] || x < 0 || x >= out[2]) continue;
        float* sums = &output[((pixel / (in[1] * in[2]) * out[1] + y) * out[2] + x) * out[3]];
        for (int64_t channel = 0; channel < out[3]; ++channel) sums[channel] += patch[channel];
      }
    }
  }
  for (float& value : output) value = clamp(value);
}

}  // namespace inferry
