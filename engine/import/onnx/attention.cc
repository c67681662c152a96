// ONNX's own Attention.

#include <array>
#include <cmath>
#include <cstdint>

#include "engine/import/onnx/heads.h"
#include "engine/import/onnx/rules.h"
#include "engine/ops/rearrange.h"

namespace inferry {
namespace {

enum Input : size_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kLengths, kInputCount };

// A float mask hides a key with this number or a lower one.
constexpr float kHidingBias = -10000;

// From opset 24 on, a mask may cover only the first keys.
Operand ExtendedToKeys(OnnxNode& node, const Operand& bias, const Operand& keys) {
  ASSIGN_OR_RETURN(const ValueId id, bias);
  const int rank = node.rank(id);
  if (node.opset() < 24 || rank == 0) return id;
  ASSIGN_OR_RETURN(const ValueId missing,
                   node.Apply(kSubtract, {SizeAtSource(node, keys, 2), node.SizeOf(id, -1)}));
  if (node.graph().NumbersOf(missing)[0] == 0) return id;
  const auto make = [rank](absl::Span<const Numbers> settings) -> absl::StatusOr<Pad> {
    if (settings[0][0] < 0) return InvalidArgument("attn_mask is longer than the keys");
    Pad pad(Shape(rank, 0), Shape(rank, 0));
    pad.after.back() = ToSizes(settings[0])[0];
    return pad;
  };
  return node.AddBound(make, {id, node.Scalar(-INFINITY)}, {missing});
}

Operand GivenBias(OnnxNode& node) {
  ASSIGN_OR_RETURN(const ValueId given, node.Input(kMask));
  if (node.type(given).dtype != DType::kBool) return node.FloatInput(kMask);
  return PenaltyUnless(node, given, -INFINITY);
}

ScoreMask ReadMask(OnnxNode& node, const Operand& queries, const Operand& keys) {
  ScoreMask mask(node);
  if (node.HasInput(kMask)) mask.Add(ExtendedToKeys(node, GivenBias(node), keys));
  const Operand key_positions = PositionsIn(node, keys);
  const Operand count = SizeAtSource(node, queries, 2);
  Operand first = node.HasInput(kPastKey) ? node.SizeOf(node.Input(kPastKey), 2) : node.Integer(0);
  if (node.HasInput(kLengths)) first = node.Apply(kNegate, {count});
  Operand query_positions = AsQueries(node, Positions(node, first, count));
  if (node.HasInput(kLengths)) {
    const Operand lengths = ForEachRow(node, node.Input(kLengths), queries);
    mask.KeepOnly(node.Compare(kLess, key_positions, lengths));
    // The keys are a cache that ends with the queries' own tokens.
    query_positions = node.Apply(kAdd, {lengths, query_positions});
  }
  if (node.Int("is_causal", 0) != 0)
    mask.KeepOnly(node.Compare(kLessEqual, key_positions, query_positions));
  return mask;
}

// The operator caps the scores after masking them, which would bring hidden keys back.
Operand HiddenAgain(OnnxNode& node, const Operand& capped, const Operand& bias) {
  const Operand hides = node.Compare(kLessEqual, bias, node.Scalar(kHidingBias));
  return node.Apply(kAdd, {capped, node.Choose(hides, bias, node.Scalar(0))});
}

absl::Status ImportAttention(OnnxNode& node) {
  node.Ignore("softmax_precision");  // Intermediate tensors are FP32.
  RETURN_IF_ERROR(node.RefuseInputsFrom(kInputCount, {}));
  if (node.HasInput(kPastKey) && node.HasInput(kLengths))
    return InvalidArgument("nonpad_kv_seqlen cannot be combined with past_key");
  ASSIGN_OR_RETURN(const ValueId given, node.FloatInput(kQuery));
  const int64_t shared_heads = node.Int("kv_num_heads", 0);
  const Operand queries = SplitHeads(node, given, node.Int("q_num_heads", 0));
  const Operand keys =
      AfterPast(node, kPastKey, SplitHeads(node, node.FloatInput(kKey), shared_heads));
  const Operand values =
      AfterPast(node, kPastValue, SplitHeads(node, node.FloatInput(kValue), shared_heads));

  const ScoreMask mask = ReadMask(node, queries, keys);
  const float cap = node.Float("softcap", 0);
  const Operand scores = Scores(node, queries, keys, node.Float("scale", 0));
  const Operand masked = mask.AppliedTo(scores);
  const Operand capped = SoftCapped(node, masked, cap);
  const Operand shares =
      Probabilities(node, cap > 0 && mask.bias() ? HiddenAgain(node, capped, *mask.bias()) : capped,
                    node.HasInput(kMask) || node.HasInput(kLengths) ? BlindQueries::kGiveZeros
                                                                    : BlindQueries::kImpossible);
  const Operand result = WeighValues(node, shares, values);
  RETURN_IF_ERROR(node.Emit(node.rank(given) == 3 ? JoinHeads(node, result) : result));
  RETURN_IF_ERROR(node.Emit(keys, 1));
  RETURN_IF_ERROR(node.Emit(values, 2));

  const std::array stages = {scores, masked, capped, shares};
  const int64_t stage = node.Int("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages))
    return InvalidArgument("qk_matmul_output_mode is ", stage, "; it must be 0 to 3");
  return node.Emit(stages[stage], 3);
}

constexpr OnnxRule kRules[] = {{"Attention", ImportAttention}};

}  // namespace

absl::Span<const OnnxRule> OnnxAttentionRules() { return kRules; }

}  // namespace inferry
