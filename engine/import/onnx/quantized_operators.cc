// The operator form of static quantization. Each becomes its QDQ form, which a pass fuses again.

#include <string>
#include <vector>

#include "engine/import/onnx/rules.h"

namespace inferry {
namespace {

Operand Optional(OnnxNode& node, size_t position) {
  return node.HasInput(position) ? node.Input(position) : kAbsent;
}

// The input at `position`, whose scale and zero point follow it.
Operand Reals(OnnxNode& node, size_t position, int64_t axis = 0) {
  ASSIGN_OR_RETURN(const ValueId scale, node.FloatInput(position + 1));
  // A stack of matrices may have parameters for each, shaped to broadcast.
  if (node.rank(scale) > 1 && ElementCount(node.shape(scale)) != 1)
    return node.Dequantize(node.Input(position), scale, node.Input(position + 2));
  return node.Call("DequantizeLinear",
                   {node.Input(position), node.Input(position + 1), Optional(node, position + 2)},
                   {{"axis", IntAttribute(axis)}});
}

// A bias of integers, in steps of the scales at positions 1 and 4.
Operand Bias(OnnxNode& node, size_t position) {
  if (!node.HasInput(position)) return kAbsent;
  return node.Apply(kMultiply, {node.Convert(node.Input(position), {}),
                                node.Apply(kMultiply, {node.FloatInput(1), node.FloatInput(4)})});
}

// Without a zero point, the result has the type of the input at `like`.
absl::Status EmitQuantized(OnnxNode& node, const Operand& reals, size_t scale, size_t like = 0) {
  ASSIGN_OR_RETURN(const ValueId input, node.Input(like));
  const Operand zero =
      node.HasInput(scale + 1) ? node.Input(scale + 1) : node.Scalar(0, node.type(input).dtype);
  return node.Emit(node.Call("QuantizeLinear", {reals, node.Input(scale), zero}));
}

absl::Status ImportConv(OnnxNode& node) {
  node.RefuseUnless("channels_last", 0);
  return EmitQuantized(
      node,
      node.Call("Conv", {Reals(node, 0), Reals(node, 3), Bias(node, 8)}, node.UnreadAttributes()),
      6);
}

absl::Status ImportMatMul(OnnxNode& node) {
  return EmitQuantized(node, node.Call("MatMul", {Reals(node, 0, -2), Reals(node, 3, -1)}), 6);
}

absl::Status ImportGemm(OnnxNode& node) {
  OnnxAttributes attributes = node.UnreadAttributes();
  if (node.Has("alpha")) attributes.emplace("beta", attributes.at("alpha"));
  const Operand reals = node.Call(
      "Gemm", {Reals(node, 0), Reals(node, 3, node.Int("transB", 0) != 0 ? 0 : 1), Bias(node, 6)},
      attributes);
  return node.HasInput(7) ? EmitQuantized(node, reals, 7) : node.Emit(reals);
}

template <const ScalarFunction& kFunction>
absl::Status ImportBinary(OnnxNode& node) {
  return EmitQuantized(node, node.Apply(kFunction, {Reals(node, 0), Reals(node, 3)}), 6);
}

// Runs the operator that has this one's name without "QLinear".
absl::Status ImportUnary(OnnxNode& node) {
  const std::string type = node.op_type().substr(std::size("com.microsoft.QLinear") - 1);
  const bool moves = node.Int("channels_last", 0) != 0;
  const Operand input = moves ? node.MoveAxis(Reals(node, 0), -1, 1) : Reals(node, 0);
  const Operand reals = node.Call(type, {input}, node.UnreadAttributes());
  return EmitQuantized(node, moves ? node.MoveAxis(reals, 1, -1) : reals, 3);
}

absl::Status ImportSoftmax(OnnxNode& node) {
  if ((node.Int("opset", 13) < 13) != (node.opset() < 13))
    return absl::UnimplementedError("its attribute \"opset\" is not the model's");
  return ImportUnary(node);
}

absl::Status ImportConcat(OnnxNode& node) {
  Operands pieces;
  for (size_t i = 2; i < node.input_count(); i += 3) pieces.push_back(Reals(node, i));
  return EmitQuantized(node, node.Call("Concat", pieces, node.UnreadAttributes()), 0, 2);
}

absl::Status ImportWhere(OnnxNode& node) {
  return EmitQuantized(node, node.Choose(node.Input(0), Reals(node, 1), Reals(node, 4)), 7, 1);
}

constexpr OnnxRule kRules[] = {
    {"QLinearConv", ImportConv},
    {"QLinearMatMul", ImportMatMul},
    {"com.microsoft.QGemm", ImportGemm},
    {"com.microsoft.QLinearAdd", ImportBinary<kAdd>},
    {"com.microsoft.QLinearAveragePool", ImportUnary},
    {"com.microsoft.QLinearConcat", ImportConcat},
    {"com.microsoft.QLinearGlobalAveragePool", ImportUnary},
    {"com.microsoft.QLinearLeakyRelu", ImportUnary},
    {"com.microsoft.QLinearMul", ImportBinary<kMultiply>},
    {"com.microsoft.QLinearSigmoid", ImportUnary},
    {"com.microsoft.QLinearSoftmax", ImportSoftmax},
    {"com.microsoft.QLinearWhere", ImportWhere},
};

}  // namespace

absl::Span<const OnnxRule> OnnxQuantizedOperatorRules() { return kRules; }

}  // namespace inferry
