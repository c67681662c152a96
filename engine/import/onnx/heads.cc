#include "engine/import/onnx/heads.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/ops/conv.h"
#include "engine/ops/matmul.h"
#include "engine/ops/normalize.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reshape.h"

namespace inferry {
namespace {

// Gives keys or values as many heads as `like` has.
Operand RepeatHeads(OnnxNode& node, const Operand& split, ValueId like) {
  ASSIGN_OR_RETURN(const ValueId id, split);
  const int64_t own = node.shape(id)[1];
  const int64_t wanted = node.shape(like)[1];
  if (own == wanted || own == 1) return id;  // A product broadcasts one head without a copy.
  if (wanted % own != 0)
    return InvalidArgument(wanted, " heads of queries cannot share ", own, " of keys and values");
  const Operand repeated =
      node.Add(Broadcast({1, 1, wanted / own, 1, 1}), {node.Add(Unsqueeze(0b100), {id})});
  return node.Add(Reshape({wanted, kDynamic, node.shape(id)[3]}, 1), {repeated});
}

// The axis of the first input that alone gives the output's `axis` its size.
std::optional<int> SourceAxis(const Graph& graph, const Node& maker, int axis) {
  if (maker.inputs.empty() || maker.bind) return std::nullopt;
  if (const auto* reshape = maker.As<Reshape>())
    return axis < reshape->kept_axes ? std::optional(axis) : std::nullopt;
  std::vector<Shape> inputs;
  for (const ValueId id : maker.inputs) {
    if (!inputs.empty() && !graph.values[id].is_constant) return std::nullopt;
    inputs.push_back(graph.values[id].shape);
  }
  const Shape& output = graph.values[maker.outputs[0]].shape;
  for (int own = 0; own < Rank(inputs[0]); ++own) {
    const AxisMapping mapping = maker.op->Trace({0, own, inputs, output});
    if (mapping.relation >= AxisRelation::kSameSize && mapping.axis == axis &&
        inputs[0][own] == output[axis])
      return own;
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<int64_t> HiddenSize(OnnxNode& node, const Operand& tokens) {
  ASSIGN_OR_RETURN(const ValueId id, tokens);
  if (node.rank(id) == 3 && node.shape(id)[2] > 0) return node.shape(id)[2];
  return InvalidArgument("an input has shape ", ToString(node.shape(id)),
                         "; it must be [batch, sequence, hidden] with a fixed hidden size");
}

Operand SplitHeads(OnnxNode& node, const Operand& tokens, int64_t heads) {
  ASSIGN_OR_RETURN(const ValueId id, tokens);
  if (const Shape shape = node.shape(id); Rank(shape) == 4) {
    if (shape[1] > 0 && shape[3] > 0 && (heads == 0 || heads == shape[1])) return id;
    return InvalidArgument("an input has shape ", ToString(shape), "; it must have ",
                           heads == 0 ? "a fixed number of" : absl::StrCat(heads),
                           " heads of a fixed size");
  }
  ASSIGN_OR_RETURN(const int64_t hidden, HiddenSize(node, id));
  if (heads < 1 || hidden % heads != 0)
    return InvalidArgument("a hidden size of ", hidden, " cannot be split into ", heads, " heads");
  return node.MoveAxis(node.Add(Reshape({heads, hidden / heads}, 2), {id}), 2, 1);
}

Operand JoinHeads(OnnxNode& node, const Operand& split) {
  return node.Add(Reshape({kDynamic}, 2), {node.MoveAxis(split, 1, 2)});
}

Operand Columns(OnnxNode& node, const Operand& value, int64_t begin, int64_t end) {
  ASSIGN_OR_RETURN(const ValueId id, value);
  return node.Add(Slice(node.rank(id) - 1, {begin, end}), {id});
}

Operand AfterPast(OnnxNode& node, size_t position, const Operand& fresh) {
  if (!node.HasInput(position)) return fresh;
  return node.Add(Concat(2), {node.InputOfRank(position, 4), fresh});
}

Operand Scores(OnnxNode& node, const Operand& queries, const Operand& keys, float scale) {
  ASSIGN_OR_RETURN(const ValueId q, queries);
  if (scale == 0) scale = 1 / std::sqrt(static_cast<float>(node.shape(q)[3]));
  const Operand product = node.Add(MatMul(), {q, node.MoveAxis(RepeatHeads(node, keys, q), 3, 2)});
  return node.Apply(kMultiply, {product, node.Scalar(scale)});
}

Operand SoftCapped(OnnxNode& node, const Operand& scores, float cap) {
  if (cap <= 0) return scores;
  const Operand squashed = node.Apply(kTanh, {node.Apply(kDivide, {scores, node.Scalar(cap)})});
  return node.Apply(kMultiply, {squashed, node.Scalar(cap)});
}

Operand PenaltyUnless(OnnxNode& node, const Operand& allowed, float penalty) {
  return node.Shared(absl::StrCat("penalty ", std::bit_cast<uint32_t>(penalty)), {allowed}, [&] {
    const DType dtype = node.type(*allowed).dtype;
    const Operand is_allowed =
        dtype == DType::kBool ? allowed : node.Compare(kGreater, allowed, node.Scalar(0, dtype));
    return node.Choose(is_allowed, node.Scalar(0), node.Scalar(penalty));
  });
}

void ScoreMask::Add(const Operand& bias) {
  bias_ = bias_ ? node_.Apply(kAdd, {*bias_, bias}) : bias;
}

void ScoreMask::KeepOnly(const Operand& visible) {
  bias_ = node_.Choose(visible, bias_ ? *bias_ : node_.Scalar(0), node_.Scalar(-INFINITY));
}

Operand ScoreMask::AppliedTo(const Operand& scores) const {
  if (!bias_) return scores;
  ASSIGN_OR_RETURN(const ValueId before, scores);
  ASSIGN_OR_RETURN(const ValueId after, node_.Apply(kAdd, {before, *bias_}));
  if (Compatible(node_.shape(before), node_.shape(after))) return after;
  return InvalidArgument("a mask of shape ", ToString(node_.shape(**bias_)),
                         " does not fit scores of shape ", ToString(node_.shape(before)));
}

Operand Probabilities(OnnxNode& node, const Operand& scores, BlindQueries blind) {
  Operand shares = node.Add(Normalize(Normalize::Kind::kSoftmax), {scores});
  if (blind == BlindQueries::kImpossible) return shares;
  return node.Choose(node.Compare(kNotEqual, shares, shares), node.Scalar(0), shares);
}

Operand WeighValues(OnnxNode& node, const Operand& probabilities, const Operand& values) {
  ASSIGN_OR_RETURN(const ValueId shares, probabilities);
  return node.Add(MatMul(), {shares, RepeatHeads(node, values, shares)});
}

Operand SizeAtSource(OnnxNode& node, const Operand& value, int axis) {
  constexpr size_t kMostNodesBack = 256;  // Bounds quadratic work.
  ASSIGN_OR_RETURN(ValueId id, value);
  const std::vector<Node>& nodes = node.graph().nodes;
  for (size_t back = 1; back <= std::min(nodes.size(), kMostNodesBack); ++back) {
    const Node& maker = nodes[nodes.size() - back];
    if (maker.outputs[0] != id) continue;
    const std::optional<int> source = SourceAxis(node.graph(), maker, axis);
    if (!source) break;
    id = maker.inputs[0];
    axis = *source;
    if (maker.As<Dense>() != nullptr) break;
  }
  return node.SizeOf(id, axis);
}

Operand Positions(OnnxNode& node, const Operand& first, const Operand& count) {
  return node.Range(first, node.Apply(kAdd, {count, first}), node.Integer(1), DType::kInt32);
}

Operand PositionsIn(OnnxNode& node, const Operand& split) {
  return Positions(node, node.Integer(0), SizeAtSource(node, split, 2));
}

Operand AsQueries(OnnxNode& node, const Operand& positions) {
  return node.Add(Unsqueeze(0b10), {positions});
}

Operand ForEachRow(OnnxNode& node, const Operand& numbers, const Operand& like) {
  ASSIGN_OR_RETURN(const ValueId list, node.Add(Reshape({kDynamic, 1, 1, 1}), {numbers}));
  if (!node.type(list).is_integer()) return InvalidArgument("its lengths must be integers");
  return node.Requiring(
      node.Compare(kEqual, node.SizeOf(list, 0), SizeAtSource(node, like, 0)),
      "its list of lengths must have one for each row; for padding on the left, use a 2-D mask",
      node.Convert(list, {DType::kInt32}));
}

}  // namespace inferry
