// Rotary position embedding, written as PyTorch exports it.

#include "engine/import/onnx/rotary.h"

#include <cstdint>

#include "engine/import/onnx/heads.h"
#include "engine/import/onnx/rules.h"
#include "engine/ops/gather.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reshape.h"

namespace inferry {
namespace {

Operand Table(OnnxNode& node, const Rotation& rotation, size_t offset) {
  return node.InputOfRank(rotation.tables_position + offset, rotation.positions ? 2 : 3);
}

// R, which the tables' width gives.
absl::StatusOr<int64_t> RotatedSize(OnnxNode& node, const Rotation& rotation) {
  ASSIGN_OR_RETURN(const ValueId cosines, Table(node, rotation, 0));
  ASSIGN_OR_RETURN(const ValueId sines, Table(node, rotation, 1));
  const int64_t pairs = node.shape(cosines).back();
  if (pairs > 0 && pairs == node.shape(sines).back()) return 2 * pairs;
  return InvalidArgument("cos_cache and sin_cache must have the same fixed width");
}

// The tokens' cosines or sines, as [B,1,S,R], or as [B,1,S,R/2,1] for interleaved pairs.
Operand Factors(OnnxNode& node, const Rotation& rotation, size_t offset) {
  const Operand table = Table(node, rotation, offset);
  const char* purpose = rotation.is_interleaved ? "rotary pairs" : "rotary halves";
  return node.Shared(purpose, {table, rotation.positions.value_or(table)}, [&] {
    const Operand rows = rotation.positions ? node.Add(Gather::AlongAxis(0, 0).Checked(),
                                                       {table, *rotation.positions})
                                            : table;
    return rotation.is_interleaved ? node.Add(Unsqueeze(0b10010), {rows})
                                   : node.Add(Unsqueeze(0b10), {node.Add(Concat(2), {rows, rows})});
  });
}

// Turns all of a head's `size` elements.
Operand RotateWhole(OnnxNode& node, const Operand& split, int64_t size, const Rotation& rotation) {
  const bool pairs = rotation.is_interleaved;
  const Operand x = pairs ? node.Add(Reshape({size / 2, 2}, 3), {split}) : split;
  const int64_t half = pairs ? 1 : size / 2;
  const Operand first = Columns(node, x, 0, half);
  const Operand second = Columns(node, x, half, 2 * half);
  const Operand turned = node.Add(Concat(pairs ? 4 : 3), {node.Apply(kNegate, {second}), first});
  const Operand sum =
      node.Apply(kAdd, {node.Apply(kMultiply, {x, Factors(node, rotation, 0)}),
                        node.Apply(kMultiply, {turned, Factors(node, rotation, 1)})});
  return pairs ? node.Add(Reshape({size}, 3), {sum}) : sum;
}

absl::Status EmitRotated(OnnxNode& node, size_t tables_position,
                         const std::optional<Operand>& positions) {
  RETURN_IF_ERROR(node.RefuseInputsFrom(4, {}));
  const Rotation rotation = {tables_position, positions, node.Int("interleaved", 0) != 0};
  ASSIGN_OR_RETURN(const ValueId x, node.FloatInput(0));
  ASSIGN_OR_RETURN(const int64_t size, RotatedSize(node, rotation));
  const int64_t stated_size = node.Int("rotary_embedding_dim", 0);
  int64_t heads = node.Int("num_heads", 0);
  const bool is_joined = node.rank(x) == 3;
  if (is_joined && heads == 0 && stated_size == 0) heads = node.shape(x)[2] / size;
  ASSIGN_OR_RETURN(const ValueId split, SplitHeads(node, x, is_joined ? heads : 0));
  if (const int64_t wanted = stated_size != 0 ? stated_size : node.shape(split)[3];
      wanted != size) {
    return InvalidArgument("cos_cache has ", size / 2, " columns; it needs one for each pair of ",
                           wanted, " elements");
  }
  const Operand rotated = Rotate(node, split, rotation);
  return node.Emit(is_joined ? JoinHeads(node, rotated) : rotated);
}

absl::Status ImportRotaryEmbedding(OnnxNode& node) {
  return EmitRotated(node, 1,
                     node.HasInput(3) ? std::optional(node.InputOfRank(3, 2)) : std::nullopt);
}

absl::Status ImportMicrosoftRotaryEmbedding(OnnxNode& node) {
  node.RefuseUnless("is_packed_batching", 0);
  node.RefuseUnless("scale", 1);
  ASSIGN_OR_RETURN(const ValueId given, node.Input(1));
  if (node.rank(given) == 2) return EmitRotated(node, 2, given);
  // A single number is the first token's position in every row.
  const Operand steps = Positions(node, node.Integer(0), node.SizeOf(node.Input(0), -2));
  const Operand first = node.Add(Reshape({1, 1}), {given});
  return EmitRotated(node, 2, node.Apply(kAdd, {first, steps}));
}

constexpr OnnxRule kRules[] = {
    {"RotaryEmbedding", ImportRotaryEmbedding},
    {"com.microsoft.RotaryEmbedding", ImportMicrosoftRotaryEmbedding},
};

}  // namespace

Operand Rotate(OnnxNode& node, const Operand& split, const Rotation& rotation) {
  ASSIGN_OR_RETURN(const ValueId x, split);
  ASSIGN_OR_RETURN(const int64_t size, RotatedSize(node, rotation));
  const int64_t head = node.shape(x)[3];
  if (size > head)
    return InvalidArgument("it rotates ", size, " elements of heads that have ", head);
  if (size == head) return RotateWhole(node, x, size, rotation);
  const Operand front = RotateWhole(node, Columns(node, x, 0, size), size, rotation);
  return node.Add(Concat(3), {front, Columns(node, x, size, head)});
}

absl::Span<const OnnxRule> OnnxRotaryRules() { return kRules; }

}  // namespace inferry
