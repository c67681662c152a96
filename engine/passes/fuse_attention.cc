#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "engine/base/status_macros.h"
#include "engine/ops/attention.h"
#include "engine/ops/matmul.h"
#include "engine/ops/normalize.h"
#include "engine/ops/rearrange.h"
#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

// By value, the order that a reader transposes it to.
using Orders = std::map<ValueId, Shape>;

bool KeepsLastAxis(const Shape& order) {
  return Rank(order) > 0 && order.back() == Rank(order) - 1;
}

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

class AttentionMatcher : Matcher {
 public:
  AttentionMatcher(Graph& graph, const Links& links) : Matcher(graph, links), graph_(graph) {}

  absl::Status Fuse(Node& node, const Orders& wanted) {
    if (As<MatMul>(&node) == nullptr) return absl::OkStatus();
    Attention op;
    const Node* softmax = Maker(WithNans(node.inputs[0]));
    op.zeroes_nans = softmax != nullptr;
    if (!op.zeroes_nans) softmax = Before(node.inputs[0]);
    const auto* normalize = As<Normalize>(softmax);
    if (normalize == nullptr || normalize->kind != Normalize::Kind::kSoftmax ||
        normalize->beta != 1)
      return absl::OkStatus();
    const Node* sum = Step(Before(softmax->inputs[0]), kAdd);
    const Node* product = Before(Unscaled((sum != nullptr ? sum : softmax)->inputs[0], op.scale));
    if (As<MatMul>(product) == nullptr) return absl::OkStatus();

    const int rank = Rank(value(node.outputs[0]).shape);
    std::vector<ValueId> inputs = {product->inputs[0], product->inputs[1], node.inputs[1]};
    const auto suits = [&](ValueId id) { return Rank(value(id).shape) == rank; };
    const auto is_head = [&](ValueId id) {
      return value(id).shape.back() > 0 && value(id).shape.back() <= Attention::kWidestHead;
    };
    if (!std::ranges::all_of(inputs, suits) || !is_head(inputs[0]) || !is_head(inputs[2]) ||
        value(inputs[1]).shape[rank - 2] == kDynamic)
      return absl::OkStatus();
    op.output_order = MovingAxis(rank, 0, 0);
    op.input_orders = {op.output_order, MovingAxis(rank, rank - 1, rank - 2), op.output_order};
    for (const auto port : {Attention::kQuery, Attention::kKey, Attention::kValue})
      RETURN_IF_ERROR(TakeStored(port, op, inputs[port]));
    const bool copies_keys = links().IsNew(inputs[Attention::kKey]);
    if (!IsWorthFusing(value(node.inputs[0]).shape, value(node.outputs[0]).shape, copies_keys))
      return absl::OkStatus();
    if (sum != nullptr) inputs.push_back(sum->inputs[1]);
    // Attention writes the order that its reader wants. The inverse transposition then cancels.
    const auto found = wanted.find(node.outputs[0]);
    if (found != wanted.end()) op.output_order = found->second;
    ASSIGN_OR_RETURN(node.inputs, graph_.AddNode({std::make_shared<Attention>(op), inputs}));
    graph_.values[node.inputs[0]].name = value(node.outputs[0]).name;
    node.op = std::make_shared<Transpose>(Inverse(op.output_order));
    return absl::OkStatus();
  }

 private:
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
      const Node* node = Before(id);
      const bool divides = Step(node, kDivide) != nullptr;
      const std::optional<float> number = Scalar(Input(divides ? node : Step(node, kMultiply), 1));
      if (!number) return id;
      const float next = divides ? scale / *number : scale * *number;
      if (!std::isnormal(next)) return id;
      scale = next;
      id = node->inputs[0];
    }
  }

  // Moves `id` back over transpositions and factors. Adds a copy if heads are not contiguous.
  absl::Status TakeStored(Attention::Port port, Attention& op, ValueId& id) {
    Shape& order = op.input_orders[port];
    while (true) {
      if (port != Attention::kValue) id = Unscaled(id, op.scale);
      const auto* transpose = As<Transpose>(Maker(id));
      if (transpose == nullptr) break;
      order = Permuted(transpose->order, order);
      id = Maker(id)->inputs[0];
    }
    if (KeepsLastAxis(order)) return absl::OkStatus();
    const Node transposition = {std::make_shared<Transpose>(order), {id}};
    ASSIGN_OR_RETURN(const std::vector<ValueId> copies, graph_.AddNode(transposition));
    id = copies[0];
    order = op.output_order;
    return absl::OkStatus();
  }

  Graph& graph_;
};

}  // namespace

absl::Status FuseAttention(Graph& graph) {
  Orders orders;
  for (const Node& node : graph.nodes) {
    const auto* transpose = node.As<Transpose>();
    if (transpose != nullptr && KeepsLastAxis(transpose->order))
      orders.emplace(node.inputs[0], transpose->order);
  }
  return RewriteNodes(graph, [&](Graph& own, const Links& links, Node& node) {
    return AttentionMatcher(own, links).Fuse(node, orders);
  });
}

}  // namespace inferry
