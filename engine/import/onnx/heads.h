#ifndef INFERRY_ENGINE_IMPORT_ONNX_HEADS_H_
#define INFERRY_ENGINE_IMPORT_ONNX_HEADS_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "engine/import/onnx/node.h"

namespace inferry {

// The steps that all attention operators share, written so that FuseAttention recognises them.
// There are B rows, H heads of size D, S queries and T keys.

// The last axis of [B,S,H*D], which must be fixed.
absl::StatusOr<int64_t> HiddenSize(OnnxNode& node, const Operand& tokens);

// [B,S,H*D] to [B,H,S,D]. A tensor that has four axes already is only checked, and `heads` may then
// be 0.
Operand SplitHeads(OnnxNode& node, const Operand& tokens, int64_t heads);
// The reverse.
Operand JoinHeads(OnnxNode& node, const Operand& split);

// A part of the last axis, which must exist.
Operand Columns(OnnxNode& node, const Operand& value, int64_t begin, int64_t end);

// Puts the cache at input `position`, if there is one, before new keys or values.
Operand AfterPast(OnnxNode& node, size_t position, const Operand& fresh);

// Q K^T as [B,H,S,T], times `scale`, or 1/sqrt(D) if that is 0. Queries may share heads of keys.
Operand Scores(OnnxNode& node, const Operand& queries, const Operand& keys, float scale);
// cap * tanh(scores / cap), or the scores if `cap` is not positive.
Operand SoftCapped(OnnxNode& node, const Operand& scores, float cap);

// 0 where `allowed` is positive, and elsewhere `penalty`. Layers share the result.
Operand PenaltyUnless(OnnxNode& node, const Operand& allowed, float penalty);

// What is added to the scores. It stays as small as broadcasting allows.
class ScoreMask {
 public:
  explicit ScoreMask(OnnxNode& node) : node_(node) {}

  void Add(const Operand& bias);
  // Hides the keys where `visible` is false.
  void KeepOnly(const Operand& visible);

  const std::optional<Operand>& bias() const { return bias_; }
  Operand AppliedTo(const Operand& scores) const;

 private:
  OnnxNode& node_;
  std::optional<Operand> bias_;
};

// What a query gets when all its keys are hidden. Zeros cost a little more.
enum class BlindQueries { kImpossible, kGiveZeros };
Operand Probabilities(OnnxNode& node, const Operand& scores, BlindQueries blind);

// [B,H,S,T] times the values, whose heads may be shared like the keys'.
Operand WeighValues(OnnxNode& node, const Operand& probabilities, const Operand& values);

// An axis's size, read as far back as the projection's input. A tensor whose shape is read counts
// as having another reader, which would keep the passes from fusing it.
Operand SizeAtSource(OnnxNode& node, const Operand& value, int axis);

// Positions along a sequence are INT32, which is faster than INT64 on GPUs.

// `count` positions from `first` on. Both follow from shapes.
Operand Positions(OnnxNode& node, const Operand& first, const Operand& count);
// 0 to the length of [B,H,S,D].
Operand PositionsIn(OnnxNode& node, const Operand& split);
// [S] as a column, to be compared with the keys' positions.
Operand AsQueries(OnnxNode& node, const Operand& positions);
// One integer for each row, as [B,1,1,1].
Operand ForEachRow(OnnxNode& node, const Operand& numbers, const Operand& like);

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_ONNX_HEADS_H_
