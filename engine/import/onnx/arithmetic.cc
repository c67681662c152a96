// Elementwise operators and casts.

#include <cmath>
#include <vector>

#include "engine/import/onnx/rules.h"
#include "engine/ops/elementwise.h"

namespace inferry {
namespace {

bool IsUint64(OnnxNode& node, const Operand& value) {
  return value.ok() && node.type(*value).dtype == DType::kUint64;
}

std::optional<double> ConstantNumber(OnnxNode& node, const Operand& value) {
  if (!value.ok() || !node.is_constant(*value) || ElementCount(node.shape(*value)) != 1)
    return std::nullopt;
  return node.graph().NumbersOf(*value)[0];
}

template <const ScalarFunction& kFunction>
absl::Status ImportUnary(OnnxNode& node) {
  const Operand x = node.Input(0);
  return node.Emit(node.Apply(kFunction, {IsUint64(node, x) ? node.FloatInput(0) : x}));
}

template <const ScalarFunction& kFunction>
absl::Status ImportBinary(OnnxNode& node) {
  return node.Emit(node.Apply(kFunction, {node.Input(0), node.Input(1)}));
}

template <const ScalarFunction& kFunction>
absl::Status ImportComparison(OnnxNode& node) {
  return node.Emit(
      node.Compare(kFunction, node.Ordered(node.Input(0)), node.Ordered(node.Input(1))));
}

absl::Status ImportIsNan(OnnxNode& node) {
  const Operand x = node.FloatInput(0);
  return node.Emit(node.Compare(kNotEqual, x, x));
}

// Divides the node's two inputs.
Operand Division(OnnxNode& node, const ScalarFunction& function) {
  using enum Elementwise::Refusal;
  ASSIGN_OR_RETURN(const ValueId divisor, node.Input(1));
  return node.Add(Elementwise(function, {}, node.type(divisor).is_integer() ? kZeroDivisor : kNone),
                  {node.Input(0), divisor});
}

absl::Status ImportDiv(OnnxNode& node) {
  return node.Emit(Division(node, IsUint64(node, node.Input(0)) ? kUnsignedDivide : kDivide));
}

absl::Status ImportMod(OnnxNode& node) {
  const Operand a = node.Input(0);
  const Operand b = node.Input(1);
  const bool truncates = node.Int("fmod", 0) != 0;
  if (!IsUint64(node, a)) return node.Emit(Division(node, truncates ? kRemainder : kFloorModulo));
  return node.Emit(
      node.Apply(kSubtract, {a, node.Apply(kMultiply, {Division(node, kUnsignedDivide), b})}));
}

// In FP32 a power of integers may fall just short, and truncation would then be off by one.
Operand IntegerPower(OnnxNode& node, ValueId base, ValueId real_exponent) {
  const Operand is_integer =
      node.Compare(kEqual, real_exponent, node.Apply(kFloor, {real_exponent}));
  const Operand exact = node.Apply(kPower, {base, node.Convert(real_exponent, {DType::kInt64})});
  return node.Add(Elementwise(kSelect),
                  {is_integer, exact, node.Apply(kPower, {base, real_exponent})}, node.type(base));
}

absl::Status ImportPow(OnnxNode& node) {
  ASSIGN_OR_RETURN(const ValueId base, node.Input(0));
  ASSIGN_OR_RETURN(const ValueId exponent, node.Input(1));
  if (ConstantNumber(node, exponent) == 2 && node.rank(exponent) <= node.rank(base))
    return node.Emit(node.Apply(kSquare, {base}));
  if (node.type(base).is_integer() && !node.type(exponent).is_integer())
    return node.Emit(IntegerPower(node, base, exponent));
  return node.Emit(node.Apply(kPower, {base, exponent}));
}

Operand Combine(OnnxNode& node, const ScalarFunction& function,
                const std::vector<ValueId>& values) {
  Operand result = node.Ordered(values[0]);
  for (size_t i = 1; i < values.size(); ++i)
    result =
        node.Apply(function, {result, &function == &kAdd ? values[i] : node.Ordered(values[i])});
  return node.Unordered(result, node.type(values[0]));
}

template <const ScalarFunction& kFunction>
absl::Status ImportVariadic(OnnxNode& node) {
  ASSIGN_OR_RETURN(const std::vector<ValueId> inputs, node.Inputs());
  return node.Emit(Combine(node, kFunction, inputs));
}

absl::Status ImportMean(OnnxNode& node) {
  RETURN_IF_ERROR(node.FloatInput(0).status());
  ASSIGN_OR_RETURN(const std::vector<ValueId> inputs, node.Inputs());
  return node.Emit(node.Apply(
      kDivide, {Combine(node, kAdd, inputs), node.Scalar(static_cast<double>(inputs.size()))}));
}

absl::Status ImportWhere(OnnxNode& node) {
  return node.Emit(node.Choose(node.Input(0), node.Input(1), node.Input(2)));
}

absl::Status ImportClip(OnnxNode& node) {
  ASSIGN_OR_RETURN(ValueId value, node.Input(0));
  const std::optional<Operand> low = node.ListInput(1, "min");
  const std::optional<Operand> high = node.ListInput(2, "max");
  const std::optional<double> least = low ? ConstantNumber(node, *low) : -INFINITY;
  const std::optional<double> most = high ? ConstantNumber(node, *high) : INFINITY;
  if (node.type(value).dtype == DType::kFloat32 && least && most && *least <= *most) {
    return node.Emit(
        node.Apply(kIdentity, {value}, {static_cast<float>(*least), static_cast<float>(*most)}));
  }
  for (const auto& [bound, function] : {std::pair(low, &kMaximum), {high, &kMinimum}}) {
    if (!bound) continue;
    ASSIGN_OR_RETURN(const ValueId limit, *bound);
    ASSIGN_OR_RETURN(value, Combine(node, *function, {value, limit}));
  }
  return node.Emit(value);
}

absl::Status ImportRelu(OnnxNode& node) {
  return node.Emit(node.Apply(kIdentity, {node.Input(0)}, {.low = 0}));
}

absl::Status ImportLeakyRelu(OnnxNode& node) {
  return node.Emit(
      node.Apply(kPrelu, {node.FloatInput(0), node.Scalar(node.Float("alpha", 0.01F))}));
}

absl::Status ImportPrelu(OnnxNode& node) {
  return node.Emit(node.Apply(kPrelu, {node.FloatInput(0), node.FloatInput(1)}));
}

Operand Elu(OnnxNode& node, float alpha) {
  const Operand plain = node.Apply(kElu, {node.FloatInput(0)});
  return alpha == 1 ? plain : node.Apply(kPrelu, {plain, node.Scalar(alpha)});
}

absl::Status ImportElu(OnnxNode& node) { return node.Emit(Elu(node, node.Float("alpha", 1))); }

absl::Status ImportSelu(OnnxNode& node) {
  return node.Emit(node.Apply(kMultiply, {Elu(node, node.Float("alpha", 1.67326319F)),
                                          node.Scalar(node.Float("gamma", 1.05070102F))}));
}

absl::Status ImportHardSigmoid(OnnxNode& node) {
  const Operand scaled =
      node.Apply(kMultiply, {node.FloatInput(0), node.Scalar(node.Float("alpha", 0.2F))});
  return node.Emit(node.Apply(kAdd, {scaled, node.Scalar(node.Float("beta", 0.5F))}, {0, 1}));
}

absl::Status ImportGelu(OnnxNode& node) {
  const auto* function =
      node.Choice<const ScalarFunction*>("approximate", {{"none", &kGelu}, {"tanh", &kTanhGelu}});
  return node.Emit(node.Apply(*function, {node.FloatInput(0)}));
}

absl::Status EmitSwish(OnnxNode& node, float default_alpha) {
  const Operand x = node.FloatInput(0);
  const float alpha = node.Float("alpha", default_alpha);
  const Operand scaled = alpha == 1 ? x : node.Apply(kMultiply, {x, node.Scalar(alpha)});
  return node.Emit(node.Apply(kMultiply, {x, node.Apply(kLogistic, {scaled})}));
}

absl::Status ImportSwish(OnnxNode& node) { return EmitSwish(node, 1); }

absl::Status ImportQuickGelu(OnnxNode& node) { return EmitSwish(node, 1.702F); }

absl::Status ImportMish(OnnxNode& node) {
  const Operand x = node.FloatInput(0);
  return node.Emit(node.Apply(kMultiply, {x, node.Apply(kTanh, {node.Apply(kSoftplus, {x})})}));
}

absl::Status ImportReciprocal(OnnxNode& node) {
  return node.Emit(node.Apply(kDivide, {node.Scalar(1), node.FloatInput(0)}));
}

absl::Status EmitCast(OnnxNode& node, const OnnxType& to) {
  // These two attributes concern 8-bit floats.
  node.Ignore("saturate");
  node.Ignore("round_mode");
  if (to.bits != 0)
    return absl::UnimplementedError(absl::StrCat("nothing can be cast to ", to.bits, " bits"));
  ASSIGN_OR_RETURN(const ValueId input, node.Input(0));
  const ElementType type = {to.dtype == DType::kFloat64 ? DType::kFloat32 : to.dtype};
  // Sub-byte values are held in bytes, so a cast must make a new value without their bit width.
  const Operand cast = node.BitsOf(input) != 0 ? node.Add(Elementwise(kIdentity), {input}, type)
                                               : node.Convert(input, type);
  return node.Emit(to.dtype == DType::kFloat16 ? node.Convert(cast, {}) : cast);
}

absl::Status ImportCast(OnnxNode& node) {
  ASSIGN_OR_RETURN(const OnnxType to, OnnxTypeOf(node.Int("to", 0)));
  return EmitCast(node, to);
}

absl::Status ImportCastLike(OnnxNode& node) {
  ASSIGN_OR_RETURN(const ValueId like, node.Input(1));
  return EmitCast(node, {node.type(like).dtype, node.BitsOf(like)});
}

constexpr OnnxRule kRules[] = {
    {"Abs", ImportUnary<kAbs>},
    {"Add", ImportBinary<kAdd>},
    {"And", ImportBinary<kLogicalAnd>},
    {"Cast", ImportCast},
    {"CastLike", ImportCastLike},
    {"Ceil", ImportFloat<kCeil>},
    {"Clip", ImportClip},
    {"Cos", ImportFloat<kCos>},
    {"Div", ImportDiv},
    {"Elu", ImportElu},
    {"Equal", ImportComparison<kEqual>},
    {"Erf", ImportFloat<kErf>},
    {"Exp", ImportFloat<kExp>},
    {"Floor", ImportFloat<kFloor>},
    {"Gelu", ImportGelu},
    {"Greater", ImportComparison<kGreater>},
    {"GreaterOrEqual", ImportComparison<kGreaterEqual>},
    {"HardSigmoid", ImportHardSigmoid},
    {"HardSwish", ImportFloat<kHardSwish>},
    {"IsNaN", ImportIsNan},
    {"LeakyRelu", ImportLeakyRelu},
    {"Less", ImportComparison<kLess>},
    {"LessOrEqual", ImportComparison<kLessEqual>},
    {"Log", ImportFloat<kLog>},
    {"Max", ImportVariadic<kMaximumOrNan>},
    {"Mean", ImportMean},
    {"Min", ImportVariadic<kMinimumOrNan>},
    {"Mish", ImportMish},
    {"Mod", ImportMod},
    {"Mul", ImportBinary<kMultiply>},
    {"Neg", ImportUnary<kNegate>},
    {"Not", ImportUnary<kLogicalNot>},
    {"Or", ImportBinary<kLogicalOr>},
    {"PRelu", ImportPrelu},
    {"Pow", ImportPow},
    {"Reciprocal", ImportReciprocal},
    {"Relu", ImportRelu},
    {"Round", ImportFloat<kRound>},
    {"Selu", ImportSelu},
    {"Sigmoid", ImportFloat<kLogistic>},
    {"Sign", ImportUnary<kSign>},
    {"Sin", ImportFloat<kSin>},
    {"Softplus", ImportFloat<kSoftplus>},
    {"Sqrt", ImportFloat<kSqrt>},
    {"Sub", ImportBinary<kSubtract>},
    {"Sum", ImportVariadic<kAdd>},
    {"Swish", ImportSwish},
    {"Tanh", ImportFloat<kTanh>},
    {"Where", ImportWhere},
    {"Xor", ImportBinary<kNotEqual>},
    {"com.microsoft.Gelu", ImportFloat<kGelu>},
    {"com.microsoft.QuickGelu", ImportQuickGelu},
};

}  // namespace

absl::Span<const OnnxRule> OnnxArithmeticRules() { return kRules; }

}  // namespace inferry
