#include "engine/passes/attention_mask.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "engine/base/status_macros.h"
#include "engine/ops/generate.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reshape.h"

namespace inferry {
namespace {

// How far back a mask is followed, which bounds the time that a hostile file can take.
constexpr int kDeepest = 8;
// Beyond any position. A hidden key lies past every query's last position.
constexpr int32_t kFar = 1 << 29;

bool IsForAllQueries(const Shape& shape) { return Rank(shape) < 2 || shape.end()[-2] == 1; }
bool IsForAllKeys(const Shape& shape) { return shape.empty() || shape.back() == 1; }

const ScalarFunction* FunctionOf(const Node* node) {
  const Elementwise* op = node != nullptr ? node->As<Elementwise>() : nullptr;
  return op != nullptr && op->clamp == Clamp() && !op->checks_operand() ? op->function : nullptr;
}

}  // namespace

std::optional<std::pair<MaskWriter::Selection, ValueId>> MaskWriter::Selected(
    const Node* node, float largest_fill) const {
  if (FunctionOf(node) != &kSelect) return std::nullopt;
  for (const size_t side : {1, 2}) {
    const std::optional<float> fill = matcher_.Scalar(node->inputs[side]);
    if (fill && *fill <= largest_fill && graph_.values[node->inputs[0]].dtype == DType::kBool)
      return {{{node->inputs[0], side == 1, node->inputs[side]}, node->inputs[3 - side]}};
  }
  return std::nullopt;
}

absl::StatusOr<MaskWriter::Mask> MaskWriter::Write(std::optional<ValueId> added,
                                                   std::optional<Selection> selection,
                                                   bool may_shrink) {
  const std::optional<ValueId> whole = added;
  const bool is_on_scores = selection.has_value();
  if (const auto parts = Selected(matcher_.Maker(added), -1); parts && !is_on_scores)
    std::tie(selection, added) = *parts;
  Mask mask;
  if (selection && may_shrink) {
    ASSIGN_OR_RETURN(mask.inputs, Bounds({selection->condition, selection->hides}));
    mask.fill = matcher_.Scalar(selection->fill).value_or(0);
  }
  if (mask.inputs.empty() && !is_on_scores) added = whole;
  if (added && may_shrink) {
    ASSIGN_OR_RETURN(added, Unbroadcast(*added, kDeepest));
  }
  if (mask.inputs.empty() && is_on_scores) {
    const ValueId zero = graph_.AddConstant("", Tensor(DType::kFloat32, {}));
    const auto [condition, hides, fill] = *selection;
    ASSIGN_OR_RETURN(
        const ValueId fills,
        Apply(kSelect, {condition, hides ? fill : zero, hides ? zero : fill}, DType::kFloat32));
    ASSIGN_OR_RETURN(added, added ? Apply(kAdd, {fills, *added}, DType::kFloat32) : fills);
  }
  if (added && matcher_.Scalar(added) != 0) mask.inputs.insert(mask.inputs.begin(), *added);
  return mask;
}

absl::StatusOr<ValueId> MaskWriter::Apply(const ScalarFunction& function,
                                          const std::vector<ValueId>& inputs, DType dtype) {
  ASSIGN_OR_RETURN(const std::vector<ValueId> outputs,
                   graph_.AddNode({std::make_shared<Elementwise>(function), inputs}, {{dtype}}));
  graph_.values[outputs[0]].name = "mask";
  return outputs[0];
}

ValueId MaskWriter::Integer(int32_t number) {
  return graph_.AddConstant("", IntegerTensor(DType::kInt32, {}, {number}));
}

absl::StatusOr<ValueId> MaskWriter::Unbroadcast(ValueId id, int depth) {
  if (const auto found = unbroadcast_.find(id); found != unbroadcast_.end()) return found->second;
  const Node* node = depth > 0 ? matcher_.Maker(id) : nullptr;
  if (node != nullptr && node->As<Broadcast>() != nullptr)
    return Unbroadcast(node->inputs[0], depth - 1);
  if (node == nullptr || FunctionOf(node) == nullptr) return id;
  Node smaller = {node->op, node->inputs};
  for (ValueId& input : smaller.inputs) {
    ASSIGN_OR_RETURN(input, Unbroadcast(input, depth - 1));
  }
  if (smaller.inputs == node->inputs) return unbroadcast_[id] = id;
  ASSIGN_OR_RETURN(const std::vector<ValueId> outputs,
                   graph_.AddNode(smaller, {graph_.values[id].type()}));
  graph_.values[outputs[0]].name = graph_.values[id].name;
  return unbroadcast_[id] = outputs[0];
}

void MaskWriter::SplitConjunction(Term term, int depth, std::vector<Term>& terms) const {
  const Node* node = depth > 0 ? matcher_.Maker(term.id) : nullptr;
  const ScalarFunction* function = FunctionOf(node);
  if (function == &kLogicalNot || function == (term.is_negated ? &kLogicalOr : &kLogicalAnd) ||
      (node != nullptr && node->As<Broadcast>() != nullptr)) {
    for (const ValueId id : node->inputs)
      SplitConjunction({id, term.is_negated != (function == &kLogicalNot)}, depth - 1, terms);
  } else {
    terms.push_back(term);
  }
}

// Only counts that follow from shapes are sure to fit 32 bits.
bool MaskWriter::IsPosition(ValueId id, int depth) const {
  const Value& value = graph_.values[id];
  if (!value.type().is_integer() || depth == 0) return false;
  if (value.is_constant)
    return std::ranges::all_of(graph_.NumbersOf(id),
                               [](double n) { return std::abs(n) < 1 << 20; });
  const Node* node = matcher_.Maker(id);
  if (node == nullptr) return false;
  const ScalarFunction* function = FunctionOf(node);
  return (node->As<Generate>() != nullptr || node->As<ShapeChange>() != nullptr ||
          function == &kAdd || function == &kSubtract || function == &kIdentity) &&
         std::ranges::all_of(node->inputs, [&](ValueId own) { return IsPosition(own, depth - 1); });
}

absl::StatusOr<std::vector<ValueId>> MaskWriter::Bounds(Term is_seen) {
  const auto [entry, is_new] = bounds_.try_emplace(is_seen);
  if (!is_new) return entry->second;
  std::vector<Term> terms;
  SplitConjunction(is_seen, kDeepest, terms);
  std::optional<ValueId> positions;
  ValueId first = Integer(-kFar);
  ValueId last = Integer(kFar);
  std::vector<Term> on_keys;
  const auto select = [&](Term term, ValueId kept, int32_t otherwise) {
    const ValueId other = Integer(otherwise);
    return Apply(kSelect, {term.id, term.is_negated ? other : kept, term.is_negated ? kept : other},
                 DType::kInt32);
  };
  for (Term term : terms) {
    const Node* comparison = matcher_.Maker(term.id);
    ASSIGN_OR_RETURN(term.id, Unbroadcast(term.id, kDeepest));
    const Shape shape = graph_.values[term.id].shape;
    if (graph_.values[term.id].dtype != DType::kBool) return entry->second;
    if (IsForAllKeys(shape)) {
      ASSIGN_OR_RETURN(last, select(term, last, -2 * kFar));
      continue;
    }
    if (IsForAllQueries(shape)) {
      on_keys.push_back(term);
      continue;
    }
    // In this order, negation flips both bits of the index, and swapping the sides the higher one.
    constexpr std::array kComparisons = {&kLess, &kLessEqual, &kGreater, &kGreaterEqual};
    auto kind = std::ranges::find(kComparisons, FunctionOf(comparison)) - kComparisons.begin();
    if (kind == std::ssize(kComparisons)) return entry->second;
    const bool is_swapped = IsForAllKeys(graph_.values[comparison->inputs[0]].shape);
    kind ^= (term.is_negated ? 3 : 0) ^ (is_swapped ? 2 : 0);
    const ValueId key = comparison->inputs[is_swapped ? 1 : 0];
    const ValueId query = comparison->inputs[is_swapped ? 0 : 1];
    if (!IsForAllQueries(graph_.values[key].shape) || !IsForAllKeys(graph_.values[query].shape) ||
        positions.value_or(key) != key || !IsPosition(key, kDeepest) ||
        !IsPosition(query, kDeepest))
      return entry->second;
    positions = key;
    const bool is_upper = kind < 2;
    const int32_t margin = kind % 2 != 0 ? 0 : is_upper ? -1 : 1;
    ASSIGN_OR_RETURN(const ValueId bound, Apply(kAdd, {query, Integer(margin)}, DType::kInt32));
    ValueId& side = is_upper ? last : first;
    ASSIGN_OR_RETURN(side, Apply(is_upper ? kMinimum : kMaximum, {bound, side}, DType::kInt32));
  }
  ValueId seen = Integer(0);
  if (positions) {
    ASSIGN_OR_RETURN(seen, Apply(kIdentity, {*positions}, DType::kInt32));
  }
  for (const Term term : on_keys) {
    ASSIGN_OR_RETURN(seen, select(term, seen, 2 * kFar));
  }
  return entry->second = {seen, first, last};
}

}  // namespace inferry
