#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <numbers>
#include <optional>
#include <utility>

#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

// Each method returns x if the node matches its pattern.
class ActivationMatcher : Matcher {
 public:
  using Matcher::Matcher;

  // x * sigmoid(x)
  std::optional<ValueId> Swish(const Node& node) const {
    return Gated(&node, [&](ValueId gate) { return Input(Step(Before(gate), kLogistic)); });
  }

  // x * clamp(x / 6 + 1 / 2, 0, 1) or x * clamp(x + 3, 0, 6) / 6
  std::optional<ValueId> HardSwish(const Node& node) const {
    const auto hard_sigmoid = [&](ValueId gate) {
      return Operand(Before(Operand(Before(gate), kAdd, 0.5F, {0, 1})), kMultiply, 1.0F / 6);
    };
    const auto shifted_relu6 = [&](ValueId gate) {
      return Operand(Before(Input(Step(Before(gate), kIdentity, {0, 6}))), kAdd, 3);
    };
    if (const std::optional<ValueId> x = Gated(&node, hard_sigmoid)) return x;
    return Gated(Before(Operand(&node, kDivide, 6)), shifted_relu6);
  }

  // x * sigmoid(1.702 * x)
  std::optional<ValueId> QuickGelu(const Node& node) const {
    return Gated(&node, [&](ValueId gate) {
      return Operand(Before(Input(Step(Before(gate), kLogistic))), kMultiply, 1.702F);
    });
  }

  // x * (erf(x / sqrt(2)) + 1) / 2
  std::optional<ValueId> Gelu(const Node& node) const {
    return HalfGated(node, kErf, {0, 1 / std::numbers::sqrt2});
  }

  // x * (tanh(sqrt(2 / pi) * (x + 0.044715 * x^3)) + 1) / 2
  std::optional<ValueId> TanhGelu(const Node& node) const {
    constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    return HalfGated(node, kTanh, {0, kSlope, 0, kSlope * 0.044715});
  }

 private:
  using Cubic = std::array<double, 4>;  // From the constant term up.

  // The value as a polynomial in x, however its terms are grouped.
  std::optional<Cubic> CubicIn(ValueId x, ValueId id, int depth = 6) const {
    if (id == x) return Cubic{0, 1};
    if (const std::optional<float> number = Scalar(id)) return Cubic{*number};
    const Node* node = Maker(id);
    const auto* op = As<Elementwise>(node);
    if (depth == 0 || op == nullptr || Step(node, *op->function) == nullptr) return std::nullopt;
    const std::optional<Cubic> a = CubicIn(x, node->inputs.front(), depth - 1);
    std::optional<Cubic> b = op->function->arity == 1 ? a : CubicIn(x, node->inputs[1], depth - 1);
    if (!a || !b) return std::nullopt;
    if (op->function == &kAdd) {
      std::ranges::transform(*a, *b, b->begin(), std::plus());
      return b;
    }
    if (op->function == &kDivide && *b == Cubic{(*b)[0]}) return Product(*a, {1 / (*b)[0]});
    if (op->function == &kCube) b = Product(*a, *a);
    const bool multiplies =
        op->function == &kMultiply || op->function == &kSquare || op->function == &kCube;
    return multiplies && b ? Product(*a, *b) : std::nullopt;
  }

  static std::optional<Cubic> Product(const Cubic& a, const Cubic& b) {
    Cubic product = {};
    for (size_t i = 0; i < a.size(); ++i) {
      for (size_t j = 0; j < b.size(); ++j) {
        if (i + j < product.size()) product[i + j] += a[i] * b[j];
        if (i + j >= product.size() && a[i] * b[j] != 0) return std::nullopt;
      }
    }
    return product;
  }

  // x * (function(argument(x)) + 1), with the product, the gate or x halved
  std::optional<ValueId> HalfGated(const Node& node, const ScalarFunction& function,
                                   const Cubic& argument) const {
    const auto unhalved = [&](std::optional<ValueId> id) {
      const std::optional<ValueId> whole = Operand(Before(id), kMultiply, 0.5F);
      return whole ? whole : Operand(Before(id), kDivide, 2);
    };
    const auto is_gate = [&](std::optional<ValueId> gate, std::optional<ValueId> x) {
      const std::optional<ValueId> inner =
          Input(Step(Before(Operand(Before(gate), kAdd, 1)), function));
      const std::optional<Cubic> found = inner && x ? CubicIn(*x, *inner) : std::nullopt;
      return found && std::ranges::equal(*found, argument, [](double own, double wanted) {
               return std::abs(own - wanted) <= 1e-6 * wanted;
             });
    };
    const Node* outer = Before(Operand(&node, kMultiply, 0.5F));
    const Node* product = Step(outer != nullptr ? outer : &node, kMultiply);
    for (size_t i = 0; i < 2 && product != nullptr; ++i) {
      const ValueId gate = product->inputs[i];
      const ValueId x = product->inputs[1 - i];
      if (is_gate(outer != nullptr ? gate : unhalved(gate), x)) return x;
      if (outer == nullptr && is_gate(gate, unhalved(x))) return unhalved(x);
    }
    return std::nullopt;
  }

  // Returns x if the node multiplies x by a gate that `source_of_gate` traces back to x.
  template <typename Trace>
  std::optional<ValueId> Gated(const Node* node, Trace source_of_gate) const {
    if (Step(node, kMultiply) == nullptr) return std::nullopt;
    for (const size_t i : {0, 1}) {
      if (source_of_gate(node->inputs[i]) == node->inputs[1 - i]) return node->inputs[1 - i];
    }
    return std::nullopt;
  }
};

}  // namespace

void RecognizeActivations(Graph& graph) {
  const Links links(graph);
  const ActivationMatcher matcher(graph, links);
  for (Node& node : graph.nodes) {
    for (const auto& [function, x] : {std::pair(&kSwish, matcher.Swish(node)),
                                      {&kHardSwish, matcher.HardSwish(node)},
                                      {&kQuickGelu, matcher.QuickGelu(node)},
                                      {&kTanhGelu, matcher.TanhGelu(node)},
                                      {&kGelu, matcher.Gelu(node)}}) {
      if (!x) continue;
      node.op = std::make_shared<Elementwise>(*function);
      node.inputs = {*x};
    }
  }
  RemoveDeadNodes(graph);
}

}  // namespace inferry
