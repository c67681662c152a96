#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "engine/base/status_macros.h"
#include "engine/ops/attention.h"
#include "engine/ops/gather.h"
#include "engine/ops/matmul.h"
#include "engine/ops/normalize.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reshape.h"
#include "engine/passes/attention_mask.h"
#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"
#include "engine/passes/symbolic_shapes.h"

namespace inferry {
namespace {

// False if a few queries would pay for a copy of all keys, as with a transposed cache, or if
// several value matrices share their scores.
bool IsWorthFusing(const Shape& scores, const Shape& result, bool copies_keys) {
  constexpr int64_t kFewQueries = 16;
  const int64_t queries = result[result.size() - 2];
  if (copies_keys && queries != kDynamic && queries < kFewQueries) return false;
  return Rank(scores) == Rank(result) &&
         std::equal(scores.begin(), scores.end() - 2, result.begin(),
                    [](int64_t own, int64_t wanted) { return own != 1 || wanted == 1; });
}

// Q, K or V as a view of a stored tensor.
struct Heads {
  ValueId stored;
  ViewChain view;
  float scale = 1;
  int64_t group = 1;
};

class AttentionMatcher : Matcher {
 public:
  AttentionMatcher(Graph& graph, const Links& links)
      : Matcher(graph, links), graph_(graph), shapes_(graph), masks_(graph, *this) {
    for (const Node& node : graph.nodes) {
      const auto* transpose = node.As<Transpose>();
      if (transpose == nullptr || transpose->order.empty()) continue;
      const ValueId source = Unpadded(node.inputs[0]);
      const int rank = Rank(value(source).shape);
      Shape order;
      for (const int64_t axis : transpose->order) {
        if (const int64_t own = axis + rank - Rank(transpose->order); own >= 0)
          order.push_back(own);
      }
      if (rank > 0 && Rank(order) == rank && order.back() == rank - 1)
        wanted_orders_.emplace(source, order);
    }
  }

  absl::Status Fuse(Node& node) {
    if (As<MatMul>(&node) == nullptr) return absl::OkStatus();
    Attention op;
    const ValueId weights = Unpadded(node.inputs[0]);
    const Node* softmax = Maker(WithNans(weights));
    op.zeroes_nans = softmax != nullptr;
    if (!op.zeroes_nans) softmax = Before(weights);
    const auto* normalize = As<Normalize>(softmax);
    if (normalize == nullptr || normalize->kind != Normalize::Kind::kSoftmax ||
        normalize->beta != 1)
      return absl::OkStatus();
    const std::optional<Scores> scores = ScoresOf(softmax->inputs[0]);
    if (!scores) return absl::OkStatus();

    const int rank = Rank(value(node.outputs[0]).shape);
    std::vector<ValueId> inputs = {scores->product->inputs[0], scores->product->inputs[1],
                                   node.inputs[1]};
    const auto suits = [&](ValueId id) { return Rank(value(id).shape) == rank; };
    const auto is_head = [&](ValueId id) {
      return value(id).shape.back() > 0 && value(id).shape.back() <= Attention::kWidestHead;
    };
    if (!std::ranges::all_of(inputs, suits) || !is_head(inputs[0]) || !is_head(inputs[2]) ||
        value(inputs[1]).shape[rank - 2] == kDynamic)
      return absl::OkStatus();
    const auto swap = std::make_shared<Transpose>(MovingAxis(rank, rank - 1, rank - 2));
    const auto heads_of = [&](bool in_groups) {
      return std::array{HeadsOf({inputs[0]}, true, false),
                        HeadsOf({inputs[1], {swap}}, true, in_groups),
                        HeadsOf({inputs[2]}, false, in_groups)};
    };
    std::array<Heads, 3> heads = heads_of(true);
    if (heads[1].group != heads[2].group) heads = heads_of(false);
    const bool copies_keys = !HasContiguousRows(heads[1]);
    if (!IsWorthFusing(value(node.inputs[0]).shape, value(node.outputs[0]).shape, copies_keys))
      return absl::OkStatus();
    if (copies_keys) {
      ASSIGN_OR_RETURN(const std::vector<ValueId> copies, graph_.AddNode({swap, {inputs[1]}}));
      heads[1] = {copies[0]};
    }
    op.scale = scores->scale * heads[0].scale * heads[1].scale;
    op.group = heads[1].group;
    for (size_t port = 0; port < heads.size(); ++port) {
      inputs[port] = heads[port].stored;
      op.views[port] = heads[port].view;
    }
    SymbolicShape plain = shapes_[scores->product->outputs[0]];
    SymbolicShape masked = shapes_[softmax->inputs[0]];
    plain.pop_back(), masked.pop_back();
    std::optional<ValueId> added;
    for (const ValueId term : scores->terms) {
      if (!added) {
        added = term;
        continue;
      }
      ASSIGN_OR_RETURN(const std::vector<ValueId> sums,
                       graph_.AddNode({std::make_shared<Elementwise>(kAdd), {*added, term}}));
      added = sums[0];
    }
    ASSIGN_OR_RETURN(const MaskWriter::Mask mask,
                     masks_.Write(added, scores->selection,
                                  WithoutLeadingOnes(plain) == WithoutLeadingOnes(masked)));
    for (const ValueId id : mask.inputs) {
      inputs.push_back(id);
      if (Rank(value(id).shape) <= rank) continue;
      const auto squeeze = std::make_shared<Squeeze>((1U << (Rank(value(id).shape) - rank)) - 1);
      ASSIGN_OR_RETURN(const std::vector<ValueId> squeezed, graph_.AddNode({squeeze, {id}}));
      inputs.back() = squeezed[0];
    }
    op.fill = mask.fill;
    op.replaces_scores = scores->selection.has_value();
    // Attention writes the order that its reader wants. The inverse transposition then cancels.
    const auto found = wanted_orders_.find(node.outputs[0]);
    op.output_order = found != wanted_orders_.end() ? found->second : MovingAxis(rank, 0, 0);
    ASSIGN_OR_RETURN(node.inputs, graph_.AddNode({std::make_shared<Attention>(op), inputs}));
    graph_.values[node.inputs[0]].name = value(node.outputs[0]).name;
    node.op = std::make_shared<Transpose>(Inverse(op.output_order));
    return absl::OkStatus();
  }

 private:
  // where(selection, scale * product) + terms
  struct Scores {
    const Node* product = nullptr;
    float scale = 1;
    std::optional<MaskWriter::Selection> selection;
    std::vector<ValueId> terms;
  };

  // Goes back over changes of shape that only add or drop leading axes of size 1, as around a
  // batched product of matrices.
  ValueId Unpadded(ValueId id) const {
    const Node* node = Before(id);
    const bool pads =
        As<ShapeChange>(node) != nullptr && WithoutLeadingOnes(shapes_[id]).size() >= 2 &&
        WithoutLeadingOnes(shapes_[id]) == WithoutLeadingOnes(shapes_[node->inputs[0]]);
    return pads ? node->inputs[0] : id;
  }

  std::optional<Scores> ScoresOf(ValueId id, int most_terms = 2) const {
    id = Unpadded(Unpadded(id));
    const Node* sum = Before(id);
    const auto* op = As<Elementwise>(sum);
    if (op == nullptr || op->function != &kAdd || op->clamp != Clamp()) return SelectedProduct(id);
    for (size_t side = 0; side < 2 && most_terms > 0; ++side) {
      std::optional<Scores> scores = ScoresOf(sum->inputs[side], most_terms - 1);
      if (scores) scores->terms.push_back(sum->inputs[1 - side]);
      if (scores) return scores;
    }
    return std::nullopt;
  }

  std::optional<Scores> SelectedProduct(ValueId id) const {
    Scores scores;
    if (const auto parts = masks_.Selected(Before(id), Attention::kAbsorbingFill))
      std::tie(scores.selection, id) = *parts;
    id = Unpadded(Unscaled(Unpadded(id), scores.scale));
    // A condition is often expanded to the scores' shape, which makes a second reader.
    scores.product = scores.selection ? Maker(id) : Before(id);
    return As<MatMul>(scores.product) != nullptr ? std::optional(scores) : std::nullopt;
  }

  // Returns x if the value is where(x != x, 0, x).
  std::optional<ValueId> WithNans(ValueId id) const {
    const auto applying = [&](ValueId result, const ScalarFunction& function) -> const Node* {
      const Node* node = Before(result);
      const Elementwise* op = node != nullptr ? node->As<Elementwise>() : nullptr;
      return op != nullptr && op->function == &function && op->clamp == Clamp() ? node : nullptr;
    };
    const Node* select = applying(id, kSelect);
    if (Scalar(Input(select, 1)) != 0) return std::nullopt;
    const ValueId x = select->inputs[2];
    const Node* test = applying(select->inputs[0], kNotEqual);
    if (test == nullptr || test->inputs != std::vector{x, x} || value(x).shape != value(id).shape)
      return std::nullopt;
    return x;
  }

  // Strips constant factors off a value, and multiplies them into `scale`.
  ValueId Unscaled(ValueId id, float& scale) const {
    while (true) {
      const Node* node = Maker(id);
      const bool divides = Step(node, kDivide) != nullptr;
      const std::optional<float> number = Scalar(Input(divides ? node : Step(node, kMultiply), 1));
      if (!number) return id;
      const float next = divides ? scale / *number : scale * *number;
      if (!std::isnormal(next)) return id;
      scale = next;
      id = node->inputs[0];
    }
  }

  bool HasContiguousRows(const Heads& heads) const {
    const std::optional<StridedView> view = ViewThrough(heads.view, value(heads.stored).shape);
    return view && (view->strides.back() == 1 || view->shape.back() == 1);
  }

  // The node as strides, or nothing if it needs a copy for some request.
  ViewChain AsView(const Node* node) const {
    if (node == nullptr || node->bind || node->inputs.empty() ||
        value(node->inputs[0]).dtype != DType::kFloat32 || value(node->inputs[0]).is_constant)
      return {};
    const Shape& input = value(node->inputs[0]).shape;
    if (const auto* gather = node->As<Gather>()) {
      const Value& index = value(node->inputs[1]);
      if (!index.is_constant || !index.shape.empty() || gather->by_tuples) return {};
      const int64_t position = ToSizes(graph_.NumbersOf(node->inputs[1]))[0];
      if (position < 0 || position >= input[gather->axis]) return {};
      return {std::make_shared<Slice>(gather->axis, Slice::Range{position, position + 1}),
              std::make_shared<Squeeze>(1U << gather->axis)};
    }
    bool suits = node->As<Transpose>() != nullptr || node->As<Unsqueeze>() != nullptr ||
                 node->As<Squeeze>() != nullptr;
    if (const auto* reshape = node->As<Reshape>())
      suits = IsKnown({input.begin() + reshape->kept_axes, input.end()});
    if (const auto* slice = node->As<Slice>()) {
      suits = true;
      for (size_t axis = 0; axis < slice->ranges.size(); ++axis)
        suits &= input[axis] != kDynamic || slice->ranges[axis] == Slice::Range();
    }
    return suits ? ViewChain{node->op} : ViewChain();
  }

  // For [...,H,N,D] that repeats each head of a smaller tensor: that tensor, and how often.
  std::optional<std::pair<ValueId, int64_t>> Repeated(ValueId id) const {
    const Node* merge = Maker(id);
    const Node* repeat = As<Reshape>(merge) != nullptr ? Maker(merge->inputs[0]) : nullptr;
    const Node* split = As<Broadcast>(repeat) != nullptr ? Maker(repeat->inputs[0]) : nullptr;
    if (As<ShapeChange>(split) == nullptr || shapes_[id].size() < 3) return std::nullopt;
    SymbolicShape shape = shapes_[split->inputs[0]];
    if (shape.size() != shapes_[id].size()) return std::nullopt;
    const int64_t heads = shape.end()[-3].number();
    const int64_t all = shapes_[id].end()[-3].number();
    if (heads < 1 || all < 1) return std::nullopt;
    shape.insert(shape.end() - 2, SymbolicSize{1});
    if (shape != shapes_[split->outputs[0]]) return std::nullopt;
    shape.end()[-3] = {all / heads};
    if (shape != shapes_[repeat->outputs[0]]) return std::nullopt;
    shape.erase(shape.end() - 3);
    shape.end()[-3] = {all};
    if (shape != shapes_[id]) return std::nullopt;
    return {{split->inputs[0], all / heads}};
  }

  // Goes back over views, factors and repeated heads, to the earliest tensor with contiguous rows.
  Heads HeadsOf(Heads heads, bool takes_factors, bool takes_groups) const {
    constexpr int kMostSteps = 16;
    Heads best = heads;
    for (int step = 0; step < kMostSteps; ++step) {
      if (takes_factors) heads.stored = Unscaled(heads.stored, heads.scale);
      if (HasContiguousRows(heads)) best = heads;
      if (const auto repeated = takes_groups && heads.group == 1 && IsUnmoved(heads.view)
                                    ? Repeated(heads.stored)
                                    : std::nullopt) {
        std::tie(heads.stored, heads.group) = *repeated;
        continue;
      }
      const ViewChain earlier = AsView(Maker(heads.stored));
      if (earlier.empty()) break;
      heads.view.insert(heads.view.begin(), earlier.begin(), earlier.end());
      heads.stored = Maker(heads.stored)->inputs[0];
    }
    return best;
  }

  // Whether the view has only transpositions, and they cancel.
  static bool IsUnmoved(const ViewChain& view) {
    Shape order;
    for (const OperatorPtr& op : view) {
      const auto* transpose = dynamic_cast<const Transpose*>(op.get());
      if (transpose == nullptr) return false;
      order = order.empty() ? transpose->order : Permuted(order, transpose->order);
    }
    return std::ranges::is_sorted(order);
  }

  Graph& graph_;
  SymbolicShapes shapes_;
  MaskWriter masks_;
  std::map<ValueId, Shape> wanted_orders_;  // By value, the order that a reader transposes it to.
};

}  // namespace

absl::Status FuseAttention(Graph& graph) {
  const Links links(graph);
  AttentionMatcher matcher(graph, links);
  return RewriteNodes(graph, [&](Graph& /*graph*/, const Links& /*links*/, Node& node) {
    return matcher.Fuse(node);
  });
}

}  // namespace inferry
