// ONNX Runtime's Attention and MultiHeadAttention.

#include "engine/import/onnx/fused_attention.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/import/onnx/heads.h"
#include "engine/import/onnx/rules.h"
#include "engine/ops/gather.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reshape.h"

namespace inferry {
namespace {

// Queries, keys and values as [B,H,length,D].
struct Heads {
  Heads(OnnxNode& node, Operand q, Operand k, Operand v)
      : queries(std::move(q)),
        keys(std::move(k)),
        values(std::move(v)),
        new_keys(SizeAtSource(node, keys, 2)) {}

  Operand queries;
  Operand keys;
  Operand values;
  Operand new_keys;  // How many there were before a cache was put in front.
};

// The penalty for padding, from lengths [B] or from a mask [B,T] or [B,S,T].
Operand PaddingBias(OnnxNode& node, size_t position, const Heads& heads, float penalty) {
  ASSIGN_OR_RETURN(const ValueId given, node.Input(position));
  switch (node.rank(given)) {
    case 1: {
      const Operand lengths = ForEachRow(node, given, heads.queries);
      return PenaltyUnless(node, node.Compare(kLess, PositionsIn(node, heads.keys), lengths),
                           penalty);
    }
    case 2:
      return node.Add(Unsqueeze(0b110), {PenaltyUnless(node, given, penalty)});
    case 3:
      return node.Add(Unsqueeze(0b10), {PenaltyUnless(node, given, penalty)});
    default:
      return absl::UnimplementedError(absl::StrCat(
          "the mask has shape ", ToString(node.shape(given)), "; it must have 1 to 3 axes"));
  }
}

// The queries are the last tokens. For other lengths than these, ONNX Runtime counts from the first
// key for all queries but the last.
Operand CausalQueryPositions(OnnxNode& node, const Heads& heads) {
  const Operand count = SizeAtSource(node, heads.queries, 2);
  const Operand first = node.Apply(kSubtract, {SizeAtSource(node, heads.keys, 2), count});
  const Operand is_aligned = node.Apply(kLogicalOr, {node.Compare(kEqual, count, heads.new_keys),
                                                     node.Compare(kEqual, count, node.Integer(1))});
  return node.Requiring(is_aligned,
                        "unidirectional needs one query, or as many queries as new keys",
                        AsQueries(node, Positions(node, first, count)));
}

absl::Status EmitAttended(OnnxNode& node, const Heads& heads, size_t mask_position,
                          std::optional<size_t> bias_position) {
  ScoreMask mask(node);
  const float penalty = node.Float("mask_filter_value", -10000);
  if (node.HasInput(mask_position)) mask.Add(PaddingBias(node, mask_position, heads, penalty));
  if (bias_position && node.HasInput(*bias_position)) mask.Add(node.FloatInput(*bias_position));
  if (node.Int("unidirectional", 0) != 0)
    mask.KeepOnly(
        node.Compare(kLessEqual, PositionsIn(node, heads.keys), CausalQueryPositions(node, heads)));
  const Operand scores = Scores(node, heads.queries, heads.keys, node.Float("scale", 0));
  const Operand shares = Probabilities(node, mask.AppliedTo(scores), BlindQueries::kImpossible);
  return node.Emit(JoinHeads(node, WeighValues(node, shares, heads.values)));
}

absl::StatusOr<int64_t> HeadCount(OnnxNode& node) {
  const int64_t heads = node.Int("num_heads", 0);
  if (heads < 1) return InvalidArgument("num_heads is ", heads);
  return heads;
}

// The bias at `position`, which must have `width` elements.
Operand ProjectionBias(OnnxNode& node, size_t position, int64_t width) {
  ASSIGN_OR_RETURN(const ValueId bias, node.FloatInput(position));
  if (node.shape(bias) == Shape{width}) return bias;
  return InvalidArgument("the bias has shape ", ToString(node.shape(bias)), "; it must be [", width,
                         "]");
}

absl::Status ImportAttention(OnnxNode& node) {
  RETURN_IF_ERROR(node.RefuseInputsFrom(6, {"past_sequence_length"}));
  ASSIGN_OR_RETURN(const ValueId weights, node.InputOfRank(1, 2));
  const int64_t width = node.shape(weights)[1];
  const auto project = [&](int64_t begin, int64_t end) {
    const Operand part = node.MoveAxis(Columns(node, node.FloatInput(1), begin, end), 0, 1);
    const Operand product = node.Linear(node.FloatInput(0), part);
    return node.HasInput(2)
               ? node.Apply(kAdd,
                            {product, Columns(node, ProjectionBias(node, 2, width), begin, end)})
               : product;
  };
  return EmitSelfAttention(node, width, project, {.mask_index = 3, .past = 4, .attention_bias = 5});
}

// The query, key and value of MultiHeadAttention, with the bias added and the heads split.
absl::StatusOr<Heads> BiasedHeads(OnnxNode& node) {
  ASSIGN_OR_RETURN(const int64_t count, HeadCount(node));
  std::array<ValueId, 3> inputs;
  std::array<int64_t, 4> bounds = {0};
  for (size_t i = 0; i < inputs.size(); ++i) {
    ASSIGN_OR_RETURN(inputs[i], node.FloatInput(i));
    if (node.rank(inputs[i]) == 5) {
      return absl::UnimplementedError(
          "packed QKV and packed KV are not supported; optimise the model for the CPU");
    }
    ASSIGN_OR_RETURN(const ValueId split, SplitHeads(node, inputs[i], count));
    bounds[i + 1] = bounds[i] + count * node.shape(split)[3];
  }
  const auto biased = [&](size_t i) {
    // Keys and values that come split are cached ones, which have had their bias.
    if (!node.HasInput(3) || node.rank(inputs[i]) == 4) return SplitHeads(node, inputs[i], count);
    const Operand bias =
        Columns(node, ProjectionBias(node, 3, bounds[3]), bounds[i], bounds[i + 1]);
    return SplitHeads(node, node.Apply(kAdd, {inputs[i], bias}), count);
  };
  RETURN_IF_ERROR(HiddenSize(node, inputs[0]).status());
  return Heads{node, biased(0), biased(1), biased(2)};
}

absl::Status ImportMultiHeadAttention(OnnxNode& node) {
  RETURN_IF_ERROR(node.RefuseInputsFrom(8, {"past_sequence_length", "cache_indirection"}));
  if (node.HasOutput(3)) return absl::UnimplementedError("the output \"qk\" is not supported");
  ASSIGN_OR_RETURN(Heads heads, BiasedHeads(node));
  heads.keys = AfterPast(node, 6, heads.keys);
  heads.values = AfterPast(node, 7, heads.values);
  RETURN_IF_ERROR(EmitAttended(node, heads, 4, 5));
  RETURN_IF_ERROR(node.Emit(heads.keys, 1));
  return node.Emit(heads.values, 2);
}

constexpr OnnxRule kRules[] = {
    {"com.microsoft.Attention", ImportAttention},
    {"com.microsoft.MultiHeadAttention", ImportMultiHeadAttention},
};

}  // namespace

absl::Status EmitSelfAttention(OnnxNode& node, const Operand& projected,
                               const SelfAttentionInputs& inputs) {
  ASSIGN_OR_RETURN(const int64_t width, HiddenSize(node, projected));
  const auto slice = [&](int64_t begin, int64_t end) {
    return Columns(node, projected, begin, end);
  };
  return EmitSelfAttention(node, width, slice, inputs);
}

absl::Status EmitSelfAttention(OnnxNode& node, int64_t width,
                               absl::FunctionRef<Operand(int64_t begin, int64_t end)> project,
                               const SelfAttentionInputs& inputs) {
  node.RefuseUnless("do_rotary", 0);
  node.Ignore("rotary_embedding_dim");  // Only for do_rotary.
  node.RefuseUnless("past_present_share_buffer", 0);
  ASSIGN_OR_RETURN(const int64_t count, HeadCount(node));
  const Shape sizes = node.Ints("qkv_hidden_sizes", Shape(3, width / 3));
  if (std::ranges::min(sizes) < 1 || sizes[0] + sizes[1] + sizes[2] != width) {
    return InvalidArgument("a projection to ", width,
                           " columns cannot be cut into Q, K and V of sizes ", ToString(sizes));
  }
  const auto part = [&](int64_t begin, int64_t end) -> Operand {
    const Operand columns = project(begin, end);
    RETURN_IF_ERROR(HiddenSize(node, columns).status());
    return SplitHeads(node, columns, count);
  };
  Heads heads = {node, part(0, sizes[0]), part(sizes[0], width - sizes[2]),
                 part(width - sizes[2], width)};
  if (node.HasInput(inputs.past)) {
    // The cache is [2,B,H,P,D], with the keys first.
    const auto after_past = [&](int64_t half, const Operand& fresh) {
      const Operand past = node.Add(Gather::AlongAxis(0, 0).Checked(),
                                    {node.InputOfRank(inputs.past, 5), node.Integer(half)});
      return node.Add(Concat(2), {past, fresh});
    };
    heads.keys = after_past(0, heads.keys);
    heads.values = after_past(1, heads.values);
  }
  RETURN_IF_ERROR(EmitAttended(node, heads, inputs.mask_index, inputs.attention_bias));
  if (!node.HasOutput(1)) return absl::OkStatus();
  return node.Emit(node.Add(Concat(0), {node.Add(Unsqueeze(0b1), {heads.keys}),
                                        node.Add(Unsqueeze(0b1), {heads.values})}),
                   1);
}

absl::Span<const OnnxRule> OnnxFusedAttentionRules() { return kRules; }

}  // namespace inferry
