// The layers around attention that ONNX Runtime's optimiser fuses. They are written out again, and
// the passes fuse them in their own way.

#include <cstddef>
#include <string>

#include "engine/import/onnx/normalization.h"
#include "engine/import/onnx/rules.h"
#include "engine/ops/gather.h"
#include "engine/ops/rearrange.h"

namespace inferry {
namespace {

constexpr float kDefaultEpsilon = 1e-12F;

template <const ScalarFunction& kFunction>
absl::Status ImportBiasedGelu(OnnxNode& node) {
  return node.Emit(node.Apply(kFunction, {node.PlusInput(node.FloatInput(0), 1)}));
}

template <Centring kCentring>
absl::Status ImportSkipNormalization(OnnxNode& node) {
  constexpr bool kHasBeta = kCentring == Centring::kOnMean;
  constexpr size_t kBias = kHasBeta ? 4 : 3;
  RETURN_IF_ERROR(node.RefuseInputsFrom(kBias + 1, {}));
  // The bias comes first, so that it folds into the layer before.
  const Operand sum =
      node.Apply(kAdd, {node.PlusInput(node.FloatInput(0), kBias), node.FloatInput(1)});
  ASSIGN_OR_RETURN(const NormalizedLines lines,
                   NormalizeLines(node, sum, {kCentring, -1, kDefaultEpsilon, node.FloatInput(2)}));
  RETURN_IF_ERROR(node.Emit(kHasBeta ? node.PlusInput(lines.scaled, 3) : lines.scaled));
  if (node.HasOutput(1)) RETURN_IF_ERROR(node.Emit(lines.mean, 1));
  RETURN_IF_ERROR(node.Emit(lines.inverse_deviation, 2));
  return node.Emit(sum, 3);
}

Operand LookUp(OnnxNode& node, size_t table, size_t ids) {
  return node.Add(Gather::AlongAxis(0, 0).Checked(),
                  {node.InputOfRank(table, 2), node.InputOfRank(ids, 2)});
}

Operand PositionEmbeddings(OnnxNode& node) {
  const auto make = [](absl::Span<const Numbers> sizes) -> absl::StatusOr<Slice> {
    if (sizes[0][0] > sizes[1][0]) {
      return InvalidArgument("a sequence of ", sizes[0][0], " tokens is longer than the ",
                             sizes[1][0], " positions that the model has");
    }
    return Slice(0, {0, ToSizes(sizes[0])[0]});
  };
  const Operand table = node.InputOfRank(3, 2);
  return node.AddBound(make, {table}, {node.SizeOf(node.Input(0), 1), node.SizeOf(table, 0)});
}

// The number of ones in each row of the mask, or zeros if there is none.
Operand TokenCounts(OnnxNode& node) {
  if (!node.HasInput(7))
    return node.BroadcastTo(node.Scalar(0, DType::kInt32),
                            node.List({node.SizeOf(node.Input(0), 0)}));
  const Operand is_token =
      node.Compare(kEqual, node.InputOfRank(7, 2), node.Scalar(1, DType::kInt32));
  return node.Fold(Reduce::Kind::kSum, node.Convert(is_token, {DType::kInt32}), 0b10, false);
}

// In the quantized form, inputs 2 to 6 have their scales from input 8 on, and zero points from 13.
template <bool kIsQuantized>
absl::Status ImportEmbedLayerNormalization(OnnxNode& node) {
  node.Ignore("mask_index_type");  // Only for shape inference.
  RETURN_IF_ERROR(node.RefuseInputsFrom(kIsQuantized ? 18 : 9, {}));
  const auto reals = [&](size_t position, const Operand& stored) {
    if (!kIsQuantized) return stored;
    return node.Dequantize(stored, node.FloatInput(position + 6), node.Input(position + 11));
  };
  const auto affine = [&](size_t position) {
    return reals(position, kIsQuantized ? node.Input(position) : node.FloatInput(position));
  };
  const Operand places =
      !kIsQuantized && node.HasInput(8) ? LookUp(node, 3, 8) : PositionEmbeddings(node);
  Operand sum = node.Apply(kAdd, {reals(2, LookUp(node, 2, 0)), reals(3, places)});
  if (node.HasInput(1) || node.HasInput(4))
    sum = node.Apply(kAdd, {sum, reals(4, LookUp(node, 4, 1))});
  ASSIGN_OR_RETURN(const NormalizedLines lines,
                   NormalizeLines(node, sum, {Centring::kOnMean, -1, kDefaultEpsilon, affine(5)}));
  RETURN_IF_ERROR(
      node.Emit(node.HasInput(6) ? node.Apply(kAdd, {lines.scaled, affine(6)}) : lines.scaled));
  RETURN_IF_ERROR(node.Emit(TokenCounts(node), 1));
  return node.Emit(sum, 2);
}

// An operand of FusedMatMul, with its last two axes swapped once more if `swapped`.
Operand Factor(OnnxNode& node, size_t position, const std::string& letter, bool swapped) {
  ASSIGN_OR_RETURN(const ValueId given, node.FloatInput(position));
  if (node.rank(given) < 2)
    return absl::UnimplementedError(letter + " is a vector; it must have at least 2 axes");
  const Operand matrices =
      node.Int("transBatch" + letter, 0) != 0 ? node.MoveAxis(given, 0, -2) : given;
  return (node.Int("trans" + letter, 0) != 0) != swapped ? node.MoveAxis(matrices, -1, -2)
                                                         : matrices;
}

absl::Status ImportFusedMatMul(OnnxNode& node) {
  const Operand a = Factor(node, 0, "A", false);
  const Operand product = node.Linear(a, Factor(node, 1, "B", true));
  const float alpha = node.Float("alpha", 1);
  return node.Emit(alpha == 1 ? product : node.Apply(kMultiply, {product, node.Scalar(alpha)}));
}

constexpr OnnxRule kRules[] = {
    {"com.microsoft.BiasGelu", ImportBiasedGelu<kGelu>},
    {"com.microsoft.EmbedLayerNormalization", ImportEmbedLayerNormalization<false>},
    {"com.microsoft.FastGelu", ImportBiasedGelu<kTanhGelu>},
    {"com.microsoft.FusedMatMul", ImportFusedMatMul},
    {"com.microsoft.QEmbedLayerNormalization", ImportEmbedLayerNormalization<true>},
    {"com.microsoft.SkipLayerNormalization", ImportSkipNormalization<Centring::kOnMean>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", ImportSkipNormalization<Centring::kNone>},
};

}  // namespace

absl::Span<const OnnxRule> OnnxFusedLayerRules() { return kRules; }

}  // namespace inferry
