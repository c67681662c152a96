#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <vector>

#include "engine/ops/layer_norm.h"
#include "engine/ops/reduce.h"
#include "engine/ops/reshape.h"
#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"
#include "engine/passes/symbolic_shapes.h"

namespace inferry {
namespace {

class NormMatcher : Matcher {
 public:
  NormMatcher(Graph& graph, const Links& links)
      : Matcher(graph, links), graph_(graph), shapes_(graph) {}

  // y / sqrt(mean(y * y) + epsilon), where y is x - mean(x), or x for RMS norm.
  void Recognize(Node& node) {
    const bool divides = Step(&node, kDivide) != nullptr;
    if (!divides && Step(&node, kMultiply) == nullptr) return;
    for (size_t side = 0; side < (divides ? 1 : 2); ++side) {
      const ValueId y = node.inputs[side];
      const std::optional<Spread> spread =
          SpreadIn(node.inputs[1 - side], divides ? kSqrt : kRsqrt);
      if (!spread || !IsPerLine(node.inputs[1 - side], y)) continue;
      const std::optional<ValueId> x = Centred(y);
      if (spread->is_centred ? x != spread->of : y != spread->of) continue;
      Become(node, x.value_or(y), spread->epsilon, !x, {}, {});
      return;
    }
  }

  // x * k + (bias - mean(x) * k), where k is scale / deviation(x). TFLite's converters write this.
  void RecognizeExpanded(Node& node) {
    const Node* product = Step(Before(Input(Step(&node, kAdd))), kMultiply);
    const Node* offset = product != nullptr ? Maker(Bare(node.inputs[1])) : nullptr;
    const auto* op = As<Elementwise>(offset);
    if (op == nullptr || op->function != &kSubtract || op->clamp != Clamp()) return;
    const ValueId x = product->inputs[0];
    const ValueId factor = product->inputs[1];
    const Node* shift = Step(Maker(offset->inputs[1]), kMultiply);
    const auto shifts = [&](size_t side) {
      return Averaged(shift->inputs[side]) == x && Bare(shift->inputs[1 - side]) == Bare(factor);
    };
    if (shift == nullptr || value(x).shape.empty() || !(shifts(0) || shifts(1))) return;
    const Node* scaling = Step(Maker(factor), kMultiply);
    const ValueId inverse = scaling != nullptr ? scaling->inputs[0] : factor;
    const std::optional<Spread> spread = SpreadIn(inverse, kRsqrt);
    if (!spread || !spread->is_centred || spread->of != x || !IsPerLine(inverse, x)) return;
    if (scaling == nullptr) {
      if (Scalar(offset->inputs[0]) == 0 && IsPerLine(node.inputs[1], x))
        Become(node, x, spread->epsilon, false, {}, {});
      return;
    }
    const Numbers scale = ByChannel(scaling->inputs[1], x);
    const Numbers bias = ByChannel(offset->inputs[0], x);
    if (!scale.empty() && !bias.empty() && offset == Maker(node.inputs[1]) &&
        IsPerLine(shift->inputs[shift->inputs[0] == factor ? 1 : 0], x))
      Become(node, x, spread->epsilon, false, scale, bias);
  }

  // Folds a per-channel constant factor or offset into the norm before it.
  void FoldAffine(Node& node) {
    const bool scales = Step(&node, kMultiply) != nullptr;
    if (!scales && Step(&node, kAdd) == nullptr) return;
    const Node* norm = Before(node.inputs[0]);
    if (As<LayerNorm>(norm) == nullptr) return;
    const Numbers terms = ByChannel(node.inputs[1], node.inputs[0]);
    if (terms.empty()) return;
    Numbers scale = graph_.NumbersOf(norm->inputs[1]);
    Numbers bias = graph_.NumbersOf(norm->inputs[2]);
    for (size_t i = 0; i < terms.size(); ++i) {
      scale[i] *= scales ? terms[i] : 1;
      bias[i] = scales ? bias[i] * terms[i] : bias[i] + terms[i];
    }
    node.op = norm->op;
    node.inputs = {norm->inputs[0], AddList(scale), AddList(bias)};
  }

 private:
  // The mean square of a tensor, or with `is_centred` its variance, plus epsilon.
  struct Spread {
    ValueId of;
    bool is_centred;
    float epsilon;
  };

  std::optional<Spread> SpreadIn(ValueId id, const ScalarFunction& root) const {
    const Node* sum = Step(Maker(Input(Step(Maker(Bare(id)), root))), kAdd);
    const std::optional<float> epsilon = Scalar(Input(sum, 1));
    const Node* squares = Maker(Averaged(Input(sum)));
    if (!epsilon || squares == nullptr) return std::nullopt;
    if (Step(squares, kSquaredDifference) != nullptr && SubtractsMean(*squares))
      return Spread{squares->inputs[0], true, *epsilon};
    if (Step(squares, kSquare) == nullptr) return std::nullopt;
    const std::optional<ValueId> x = Centred(squares->inputs[0]);
    return Spread{x.value_or(squares->inputs[0]), x.has_value(), *epsilon};
  }

  // Returns x if the value is x - mean(x).
  std::optional<ValueId> Centred(ValueId id) const {
    const Node* node = Step(Maker(id), kSubtract);
    return node != nullptr && SubtractsMean(*node) ? Input(node) : std::nullopt;
  }

  bool SubtractsMean(const Node& node) const {
    return Averaged(node.inputs[1]) == node.inputs[0] && IsPerLine(node.inputs[1], node.inputs[0]);
  }

  // Converters reshape a statistic of each line, which keeps its order.
  ValueId Bare(ValueId id) const {
    const Node* node = Maker(id);
    return As<ShapeChange>(node) != nullptr ? node->inputs[0] : id;
  }

  // Whether a statistic broadcasts against the lines of x.
  bool IsPerLine(ValueId id, ValueId x) const {
    SymbolicShape shape = shapes_[x];
    if (!shape.empty()) shape.back() = {1};
    return !shape.empty() && shapes_[id] == shape;
  }

  // Returns x if the value is x's mean along the last axis, in any shape.
  std::optional<ValueId> Averaged(std::optional<ValueId> id) const {
    const Node* node = id ? Maker(Bare(*id)) : nullptr;
    const std::optional<float> factor = Scalar(Input(Step(node, kMultiply), 1));
    if (factor) node = Maker(node->inputs[0]);
    const auto* op = As<Reduce>(node);
    if (op == nullptr || node->bind ||
        op->kind != (factor ? Reduce::Kind::kSum : Reduce::Kind::kMean))
      return std::nullopt;
    const Shape& shape = value(node->inputs[0]).shape;
    bool suits = !shape.empty() && op->axes[Rank(shape) - 1];
    for (int axis = 0; axis + 1 < Rank(shape); ++axis) suits &= !op->axes[axis] || shape[axis] == 1;
    suits = suits && (!factor || std::abs(*factor * static_cast<float>(shape.back()) - 1) <= 2e-7F);
    return suits ? Input(node) : std::nullopt;
  }

  // A finite constant for each channel of `like`, or nothing.
  Numbers ByChannel(ValueId id, ValueId like) const {
    const Value& constant = value(id);
    if (!IsFloatConstant(constant) || constant.shape.empty() ||
        Rank(constant.shape) > Rank(value(like).shape) ||
        constant.shape.back() != value(like).shape.back() ||
        ElementCount(constant.shape) != constant.shape.back())
      return {};
    Numbers terms = graph_.NumbersOf(id);
    if (!std::ranges::all_of(terms, [](double term) { return std::isfinite(term); })) terms.clear();
    return terms;
  }

  // An empty scale or bias changes nothing.
  void Become(Node& node, ValueId x, float epsilon, bool is_rms, Numbers scale, Numbers bias) {
    const int64_t length = value(x).shape.back();
    if (length < 1 || length > LayerNorm::kLongestLine) return;
    scale.resize(length, 1);
    bias.resize(length, 0);
    node.op = std::make_shared<LayerNorm>(epsilon, is_rms);
    node.inputs = {x, AddList(scale), AddList(bias)};
  }

  ValueId AddList(const Numbers& numbers) {
    return graph_.AddConstant("", FromDoubles(DType::kFloat32, {std::ssize(numbers)}, numbers));
  }

  Graph& graph_;
  SymbolicShapes shapes_;
};

}  // namespace

void RecognizeNorms(Graph& graph) {
  const Links links(graph);
  NormMatcher matcher(graph, links);
  for (Node& node : graph.nodes) {
    matcher.Recognize(node);
    matcher.RecognizeExpanded(node);
    matcher.FoldAffine(node);
  }
  RemoveDeadNodes(graph);
}

}  // namespace inferry
