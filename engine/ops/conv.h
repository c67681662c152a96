#ifndef INFERRY_ENGINE_OPS_CONV_H_
#define INFERRY_ENGINE_OPS_CONV_H_

#include <cstdint>
#include <vector>

#include "engine/graph/operator.h"
#include "engine/ops/scalar_function.h"
#include "engine/ops/window.h"

namespace inferry {

// What follows the weighted sum, in this order: the residual input if there is one, the clamp,
// then the function. A residual with fewer channels than the output goes to the first ones.
struct Epilogue {
  Clamp clamp;
  const ScalarFunction* function = &kIdentity;
  bool residual_is_last = false;  // It is added after the function instead.

  bool operator==(const Epilogue&) const = default;
};

// The inputs of Conv and Dense.
enum WeightedInput { kDataInput, kWeightsInput, kBiasInput, kResidualInput };

// Conv and Dense are FP32 throughout, or else quantized: 8-bit input, weights and output, an INT32
// bias in units of the input's scale times the weights', no residual and no function. The length of
// a quantized sum is limited so that it fits 32 bits.
inline constexpr int64_t kLongestQuantizedSum = 32768;

inline bool SuitIntegerSums(const ElementType& weights, const Shape& shape) {
  return weights.is_quantized() && SizeOf(weights.dtype) == 1 &&
         weights.quantization.block_size == 0 &&
         (!weights.is_per_axis() || weights.quantization.axis == 0) &&
         ElementCount(shape) / shape[0] <= kLongestQuantizedSum;
}

inline bool HasIntegerForm(const ElementType& data, const ElementType& weights,
                           const Shape& weights_shape, const ElementType& output) {
  return data.is_8_bit() && output.is_8_bit() && SuitIntegerSums(weights, weights_shape);
}

// A stem convolution, which has its own kernel, has at most this many input channels.
inline constexpr int64_t kFewChannels = 4;

// 2-D convolution. Depthwise is the case of one group per input channel.
// Inputs: [N,H,W,C] or [N,W,C], weights [O,KH,KW,C/groups], bias [O], and optionally a residual
// shaped like the output.
struct Conv final : Operator {
  Conv(const Window& window, int64_t groups, const Epilogue& epilogue)
      : window(window), groups(groups), epilogue(epilogue) {}

  absl::string_view name() const override { return "Conv"; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;

  AxisMapping Trace(const AxisQuery& query) const override;
  int64_t MultiplyAddsPerOutput(absl::Span<const Shape> inputs) const override {
    return ElementCount(inputs[kWeightsInput]) / inputs[kWeightsInput][0];
  }

  // A GPU work-item takes a whole depthwise window, of up to this many taps.
  static constexpr int64_t kMostDepthwiseTaps = 1024;

  Shape ChannelsLast(const Shape& input) const {
    return reads_planes ? Permuted(input, {0, 2, 3, 1}) : input;
  }
  // Whether these weights have one output channel per input channel.
  bool IsDepthwise(const Shape& weights) const {
    return weights[0] == groups && weights[3] == 1 && !reads_planes;
  }
  bool SuitsStemConv(const Shape& weights) const;

  Window window;
  int64_t groups;
  Epilogue epilogue;
  bool reads_planes = false;  // The input is [N,C,H,W]. FP32 stem convolutions only.
};

// A fully connected layer. The input is read as rows of K elements.
// Inputs: any shape, weights [O,K], bias [O], and optionally a residual shaped like the output.
// An FP32 layer's weights may be quantized in blocks, as UINT8.
struct Dense final : Operator {
  Dense(bool keep_axes, const Epilogue& epilogue) : keep_axes(keep_axes), epilogue(epilogue) {}

  absl::string_view name() const override { return "Dense"; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;

  AxisMapping Trace(const AxisQuery& query) const override;
  int64_t MultiplyAddsPerOutput(absl::Span<const Shape> inputs) const override {
    return inputs[kWeightsInput][1];
  }

  bool keep_axes;  // The output is [...,O] and not [rows,O].
  Epilogue epilogue;
};

// Null for an operator other than Conv and Dense.
const Epilogue* EpilogueOf(const Operator& op);
// Copies a Conv or a Dense with another epilogue.
OperatorPtr WithEpilogue(const Operator& op, const Epilogue& epilogue);

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_CONV_H_
