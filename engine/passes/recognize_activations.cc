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

  // x * (erf(x / sqrt(2)) + 1), with the product, the gate or x halved
  std::optional<ValueId> Gelu(const Node& node) const {
    const auto whole_gate = [&](std::optional<ValueId> gate) {
      constexpr float kRoot = std::numbers::sqrt2_v<float>;
      const Node* scaling = Before(Input(Step(Before(Operand(Before(gate), kAdd, 1)), kErf)));
      const std::optional<ValueId> x = Operand(scaling, kDivide, kRoot);
      return x ? x : Operand(scaling, kMultiply, 1 / kRoot);
    };
    const auto unhalved = [&](ValueId id) { return Operand(Before(id), kMultiply, 0.5F); };
    if (const auto x = Gated(Before(Operand(&node, kMultiply, 0.5F)), whole_gate)) return x;
    if (const auto x = Gated(&node, [&](ValueId gate) { return whole_gate(unhalved(gate)); }))
      return x;
    if (Step(&node, kMultiply) == nullptr) return std::nullopt;
    const std::optional<ValueId> x = unhalved(node.inputs[0]);
    return x == whole_gate(node.inputs[1]) ? x : std::nullopt;
  }

 private:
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
                                      {&kGelu, matcher.Gelu(node)}}) {
      if (!x) continue;
      node.op = std::make_shared<Elementwise>(*function);
      node.inputs = {*x};
    }
  }
  RemoveDeadNodes(graph);
}

}  // namespace inferry
