#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <vector>

#include "engine/ops/layer_norm.h"
#include "engine/ops/reduce.h"
#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

class NormMatcher : Matcher {
 public:
  NormMatcher(Graph& graph, const Links& links) : Matcher(graph, links), graph_(graph) {}

  // y / sqrt(mean(y * y) + epsilon), where y is x - mean(x), or x for RMS norm.
  void Recognize(Node& node) {
    const Node* root = Step(&node, kDivide) != nullptr     ? Step(Maker(node.inputs[1]), kSqrt)
                       : Step(&node, kMultiply) != nullptr ? Step(Maker(node.inputs[1]), kRsqrt)
                                                           : nullptr;
    const Node* sum = Step(Maker(Input(root)), kAdd);
    const std::optional<float> epsilon = Scalar(Input(sum, 1));
    if (!epsilon || Input(Step(Maker(Averaged(Input(sum))), kSquare)) != node.inputs[0]) return;
    const Shape shape = value(node.inputs[0]).shape;
    if (shape.back() < 1 || shape.back() > LayerNorm::kLongestLine) return;
    const Node* centring = Step(Maker(node.inputs[0]), kSubtract);
    const bool is_rms = centring == nullptr || Averaged(centring->inputs[1]) != centring->inputs[0];
    node.op = std::make_shared<LayerNorm>(*epsilon, is_rms);
    node.inputs = {is_rms ? node.inputs[0] : centring->inputs[0],
                   AddList(std::vector<double>(shape.back(), 1)),
                   AddList(std::vector<double>(shape.back(), 0))};
  }

  // Folds a per-channel constant factor or offset into the norm before it.
  void FoldAffine(Node& node) {
    const bool scales = Step(&node, kMultiply) != nullptr;
    if (!scales && Step(&node, kAdd) == nullptr) return;
    const Node* norm = Before(node.inputs[0]);
    const Value& constant = value(node.inputs[1]);
    if (As<LayerNorm>(norm) == nullptr || !IsFloatConstant(constant) || constant.shape.empty())
      return;
    const int64_t channels = value(norm->inputs[1]).shape[0];
    if (constant.shape.back() != channels || ElementCount(constant.shape) != channels) return;
    const Numbers terms = graph_.NumbersOf(node.inputs[1]);
    if (!std::ranges::all_of(terms, [](double term) { return std::isfinite(term); })) return;
    Numbers scale = graph_.NumbersOf(norm->inputs[1]);
    Numbers bias = graph_.NumbersOf(norm->inputs[2]);
    for (int64_t i = 0; i < channels; ++i) {
      scale[i] *= scales ? terms[i] : 1;
      bias[i] = scales ? bias[i] * terms[i] : bias[i] + terms[i];
    }
    node.op = norm->op;
    node.inputs = {norm->inputs[0], AddList(scale), AddList(bias)};
  }

 private:
  // Returns x if the value is x's mean along the last axis.
  std::optional<ValueId> Averaged(std::optional<ValueId> id) const {
    const Node* node = Maker(id);
    const auto* op = As<Reduce>(node);
    if (op == nullptr || node->bind || op->kind != Reduce::Kind::kMean || !op->keep_axes ||
        op->axes.count() != 1 || !op->axes[Rank(value(node->inputs[0]).shape) - 1])
      return std::nullopt;
    return node->inputs[0];
  }

  ValueId AddList(const Numbers& numbers) {
    return graph_.AddConstant("", FromDoubles(DType::kFloat32, {std::ssize(numbers)}, numbers));
  }

  Graph& graph_;
};

}  // namespace

void RecognizeNorms(Graph& graph) {
  const Links links(graph);
  NormMatcher matcher(graph, links);
  for (Node& node : graph.nodes) {
    matcher.Recognize(node);
    matcher.FoldAffine(node);
  }
  RemoveDeadNodes(graph);
}

}  // namespace inferry
