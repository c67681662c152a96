// QuantizeLinear and DequantizeLinear. The file's tensors are plain integers, and these give them a
// quantization where they can, so that a pass can run the operators between them on stored values.

#include <algorithm>
#include <cmath>
#include <optional>

#include "engine/import/onnx/rules.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/gather.h"
#include "engine/ops/reshape.h"

namespace inferry {
namespace {

struct Parameters {
  ValueId scale;
  std::optional<ValueId> zero_point;
  int axis = 0;
  int64_t block_size = 0;
};

absl::StatusOr<Parameters> ReadParameters(OnnxNode& node, ValueId input) {
  Parameters parameters = {.block_size = node.Int("block_size", 0)};
  if (parameters.block_size < 0)
    return InvalidArgument("block_size is ", parameters.block_size, "; it must be 0 or more");
  ASSIGN_OR_RETURN(parameters.scale, node.FloatInput(1));
  if (node.HasInput(2)) {
    ASSIGN_OR_RETURN(parameters.zero_point, node.Input(2));
  }
  node.Ignore("axis");
  if (ElementCount(node.shape(parameters.scale)) != 1) {
    ASSIGN_OR_RETURN(parameters.axis, node.Axis(1, input));
  } else {
    parameters.block_size = 0;
  }
  return parameters;
}

// The parameters as an ElementType, if they are constants that it can represent.
std::optional<ElementType> AsType(OnnxNode& node, const Parameters& parameters, DType dtype,
                                  const Shape& shape) {
  const auto& [scale, zero_point, axis, block_size] = parameters;
  const int64_t count = ElementCount(node.shape(scale));
  if (block_size != 0 || SizeOf(dtype) > 2 || dtype == DType::kBool || !node.is_constant(scale) ||
      count < 1 || (count != 1 && count != shape[axis]) ||
      (zero_point && (!node.is_constant(*zero_point) || node.type(*zero_point).dtype != dtype ||
                      ElementCount(node.shape(*zero_point)) != count)))
    return std::nullopt;
  const Numbers scales = node.graph().NumbersOf(scale);
  const Numbers zeros = zero_point ? node.graph().NumbersOf(*zero_point) : Numbers(count);
  if (!std::ranges::all_of(scales, [](double step) { return step > 0 && std::isfinite(step); }))
    return std::nullopt;
  return ElementType{dtype, {{scales.begin(), scales.end()}, {zeros.begin(), zeros.end()}, axis}};
}

// A scale or a zero point in FP32, shaped to broadcast against `input`.
Operand Spread(OnnxNode& node, const Parameters& parameters, ValueId list, ValueId input) {
  const Operand floats = node.Convert(list, {});
  if (ElementCount(node.shape(list)) == 1) return node.Add(Reshape({}), {floats});
  if (parameters.block_size == 0) return node.Along(floats, parameters.axis, input);
  const auto whole = [&](int64_t number) {
    return node.Scalar(static_cast<double>(number), DType::kInt64);
  };
  const Operand positions =
      node.Range(whole(0), node.SizeOf(input, parameters.axis), whole(1), DType::kInt64);
  return node.Add(Gather::AlongAxis(parameters.axis, 0),
                  {floats, node.Apply(kDivide, {positions, whole(parameters.block_size)})});
}

absl::Status ImportDequantize(OnnxNode& node) {
  node.Ignore("output_dtype");
  ASSIGN_OR_RETURN(const ValueId input, node.Input(0));
  ASSIGN_OR_RETURN(const Parameters parameters, ReadParameters(node, input));
  const DType dtype = node.type(input).dtype;
  if (!IsIntegral(dtype)) return InvalidArgument("the input has type ", NameOf(dtype));
  auto& twins = node.scope().quantized_twins;
  const std::optional<ElementType> type = AsType(node, parameters, dtype, node.shape(input));
  if (type && node.is_constant(input)) {
    const Tensor stored = *node.graph().values[input].data;
    const ValueId floats = node.graph().AddConstant("", ToFloats(stored, type->quantization));
    twins[floats] = node.graph().AddConstant("", stored, type->quantization);
    return node.Emit(floats);
  }
  if (type && !type->is_per_axis())
    return node.Emit(
        node.Convert(node.Relabel(twins.contains(input) ? twins[input] : input, *type), {}));

  Operand steps = node.Convert(input, {});
  if (parameters.zero_point)
    steps = node.Apply(kSubtract, {steps, Spread(node, parameters, *parameters.zero_point, input)});
  return node.Emit(
      node.Apply(kMultiply, {steps, Spread(node, parameters, parameters.scale, input)}));
}

absl::StatusOr<OnnxType> QuantizedType(OnnxNode& node, const Parameters& parameters) {
  const int64_t code = node.Int("output_dtype", 0);
  ASSIGN_OR_RETURN(OnnxType type, code != 0 ? OnnxTypeOf(code) : OnnxType{DType::kUint8});
  if (const std::optional<ValueId> zero = parameters.zero_point) {
    type = {node.type(*zero).dtype, std::max(node.BitsOf(*zero), type.bits)};
  }
  if (IsIntegral(type.dtype) && SizeOf(type.dtype) <= 2 && type.dtype != DType::kBool) return type;
  return InvalidArgument("nothing can be quantized to ", NameOf(type.dtype));
}

absl::Status ImportQuantize(OnnxNode& node) {
  node.Ignore("saturate");
  node.Ignore("precision");
  ASSIGN_OR_RETURN(const ValueId input, node.Convert(node.Input(0), {}));
  ASSIGN_OR_RETURN(const Parameters parameters, ReadParameters(node, input));
  ASSIGN_OR_RETURN(const OnnxType to, QuantizedType(node, parameters));
  const std::optional<ElementType> type = AsType(node, parameters, to.dtype, node.shape(input));
  if (type && !type->is_per_axis() && to.bits == 0 && !node.is_constant(input)) {
    ASSIGN_OR_RETURN(const ValueId quantized, node.Convert(input, *type));
    ASSIGN_OR_RETURN(const ValueId plain, node.Relabel(quantized, {to.dtype}));
    node.scope().quantized_twins[plain] = quantized;
    return node.Emit(plain);
  }

  const float count =
      std::ldexp(1.0F, to.bits != 0 ? to.bits : 8 * static_cast<int>(SizeOf(to.dtype)));
  const float least = to.dtype == DType::kInt8 || to.dtype == DType::kInt16 ? -count / 2 : 0;
  const Operand steps = node.Apply(
      kRound, {node.Apply(kDivide, {input, Spread(node, parameters, parameters.scale, input)})});
  const Operand zero = parameters.zero_point
                           ? Spread(node, parameters, *parameters.zero_point, input)
                           : node.Scalar(0);
  ASSIGN_OR_RETURN(const ValueId stored, node.Add(Elementwise(kAdd, {least, least + count - 1}),
                                                  {steps, zero}, ElementType{to.dtype}));
  if (to.bits != 0) node.scope().bits[stored] = to.bits;
  return node.Emit(stored);
}

constexpr OnnxRule kRules[] = {
    {"DequantizeLinear", ImportDequantize},
    {"QuantizeLinear", ImportQuantize},
};

}  // namespace

absl::Span<const OnnxRule> OnnxQuantizationRules() { return kRules; }

}  // namespace inferry
