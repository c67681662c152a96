#include "engine/ops/conv.h"

#include <algorithm>

#include "engine/base/status_macros.h"

namespace inferry {
namespace {

absl::StatusOr<std::vector<Shape>> CheckBiasAndResidual(absl::Span<const Shape> inputs,
                                                        const Shape& output) {
  if (ElementCount(inputs[kBiasInput]) != output.back()) {
    return InvalidArgument("the bias has shape ", ToString(inputs[kBiasInput]), " for ",
                           output.back(), " output channels");
  }
  if (inputs.size() <= kResidualInput) return One(output);
  Shape widened = inputs[kResidualInput];
  if (!widened.empty()) widened.back() = std::max(widened.back(), output.back());
  if (!Compatible(widened, output)) {
    return InvalidArgument("the residual has shape ", ToString(inputs[kResidualInput]),
                           " and the output ", ToString(output));
  }
  return One(output);
}

// Turns weighted sums into outputs, in place.
void ApplyEpilogue(const Epilogue& epilogue, absl::Span<const Tensor> inputs, Tensor& output) {
  const absl::Span<const float> bias = inputs[kBiasInput].values<float>();
  const size_t residual_channels =
      inputs.size() > kResidualInput ? inputs[kResidualInput].shape().back() : 0;
  const absl::Span<float> values = output.mutable_values<float>();
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t channel = i % bias.size();
    const float residual =
        channel < residual_channels
            ? inputs[kResidualInput].values<float>()[i / bias.size() * residual_channels + channel]
            : 0;
    const float sum = values[i] + bias[channel] + (epilogue.residual_is_last ? 0 : residual);
    values[i] = epilogue.function->real(epilogue.clamp(sum), 0, 0);
    if (epilogue.residual_is_last) values[i] += residual;
  }
}

double Dot(const float* a, const float* b, int64_t count, int64_t a_stride = 1) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += static_cast<double>(a[i * a_stride]) * b[i];
  return sum;
}

}  // namespace

absl::StatusOr<std::vector<Shape>> Conv::InferShapes(absl::Span<const Shape> inputs) const {
  ASSIGN_OR_RETURN(Shape output, window.OutputShape(ChannelsLast(inputs[kDataInput])));
  const Shape& weights = inputs[kWeightsInput];
  const int64_t channels = output.back();
  if (groups < 1 || groups > kMaxElements || IsEmpty(weights) ||
      !Compatible(weights, {kDynamic, window.y.size, window.x.size, kDynamic}) ||
      weights[0] % groups != 0 || (channels != kDynamic && channels != weights[3] * groups)) {
    return InvalidArgument("weights of shape ", ToString(weights), " in ", groups,
                           " groups do not fit an input of shape ", ToString(inputs[kDataInput]));
  }
  output.back() = weights[0];
  return CheckBiasAndResidual(inputs, output);
}

bool Conv::SuitsStemConv(const Shape& weights) const {
  constexpr int64_t kWidestSpan = 16;
  return groups == 1 && weights.back() <= kFewChannels &&
         std::max({window.y.size, window.x.span(), window.x.stride}) <= kWidestSpan;
}

AxisMapping Conv::Trace(const AxisQuery& query) const {
  if (query.input == kResidualInput) return {AxisRelation::kIndependent, query.axis};
  return query.input == kDataInput && !reads_planes ? window.Trace(query) : AxisMapping();
}

void Conv::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const Shape in = AsImage(ChannelsLast(inputs[kDataInput].shape()));
  const int64_t pixel_stride = reads_planes ? 1 : in[3];
  const int64_t channel_stride = reads_planes ? in[1] * in[2] : 1;
  const Shape out = AsImage(outputs[0].shape());
  const int64_t margin_top = window.Fitted(window.y, in[1]).margin_before;
  const int64_t margin_left = window.Fitted(window.x, in[2]).margin_before;
  const float* input = inputs[kDataInput].values<float>().data();
  const float* weights = inputs[kWeightsInput].values<float>().data();
  float* output = outputs[0].mutable_values<float>().data();
  const int64_t depth = in[3] / groups;

  for (int64_t pixel = 0; pixel < out[0] * out[1] * out[2]; ++pixel) {
    const int64_t image = pixel / (out[1] * out[2]);
    const int64_t top = pixel / out[2] % out[1] * window.y.stride - margin_top;
    const int64_t left = pixel % out[2] * window.x.stride - margin_left;
    for (int64_t channel = 0; channel < out[3]; ++channel) {
      const int64_t group = channel / (out[3] / groups);
      double sum = 0;
      for (int64_t ky = 0; ky < window.y.size; ++ky) {
        for (int64_t kx = 0; kx < window.x.size; ++kx) {
          const int64_t y = top + ky * window.y.dilation;
          const int64_t x = left + kx * window.x.dilation;
          if (y < 0 || y >= in[1] || x < 0 || x >= in[2]) continue;
          sum += Dot(input + image * in[1] * in[2] * in[3] + (y * in[2] + x) * pixel_stride +
                         group * depth,
                     weights + ((channel * window.y.size + ky) * window.x.size + kx) * depth, depth,
                     channel_stride);
        }
      }
      *output++ = static_cast<float>(sum);
    }
  }
  ApplyEpilogue(epilogue, inputs, outputs[0]);
}

absl::StatusOr<std::vector<Shape>> Dense::InferShapes(absl::Span<const Shape> inputs) const {
  const Shape& input = inputs[kDataInput];
  const Shape& weights = inputs[kWeightsInput];
  const int64_t count = ElementCount(input);
  if (weights.size() != 2 || IsEmpty(weights) || input.empty() ||
      (count != kDynamic && count % weights[1] != 0) ||
      (keep_axes && !Compatible({input.back()}, {weights[1]}))) {
    return InvalidArgument("weights of shape ", ToString(weights), " do not fit an input of shape ",
                           ToString(input));
  }
  Shape output = keep_axes ? input : Shape{count == kDynamic ? kDynamic : count / weights[1], 0};
  output.back() = weights[0];
  return CheckBiasAndResidual(inputs, output);
}

AxisMapping Dense::Trace(const AxisQuery& query) const {
  if (query.input == kResidualInput) return {AxisRelation::kIndependent, query.axis};
  if (query.input != kDataInput || query.is_last()) return {};
  // Without `keep_axes`, each of the input's first rows may become several.
  const bool stays = keep_axes || (query.axis == 0 && query.size() > 0 && query.output[0] > 0 &&
                                   query.output[0] % query.size() == 0);
  return {stays ? AxisRelation::kIndependent : AxisRelation::kNone, query.axis};
}

void Dense::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const float* input = inputs[kDataInput].values<float>().data();
  const float* weights = inputs[kWeightsInput].values<float>().data();
  const int64_t channels = inputs[kWeightsInput].shape()[0];
  const int64_t depth = inputs[kWeightsInput].shape()[1];
  int64_t i = 0;
  for (float& output : outputs[0].mutable_values<float>()) {
    output = static_cast<float>(
        Dot(input + i / channels * depth, weights + i % channels * depth, depth));
    ++i;
  }
  ApplyEpilogue(epilogue, inputs, outputs[0]);
}

const Epilogue* EpilogueOf(const Operator& op) {
  if (const auto* conv = dynamic_cast<const Conv*>(&op)) return &conv->epilogue;
  if (const auto* dense = dynamic_cast<const Dense*>(&op)) return &dense->epilogue;
  return nullptr;
}

OperatorPtr WithEpilogue(const Operator& op, const Epilogue& epilogue) {
  if (const auto* conv = dynamic_cast<const Conv*>(&op))
    return std::make_shared<Conv>(conv->window, conv->groups, epilogue);
  return std::make_shared<Dense>(dynamic_cast<const Dense&>(op).keep_axes, epilogue);
}

}  // namespace inferry
