#include <cmath>
#include <memory>
#include <optional>

#include "engine/ops/elementwise.h"
#include "engine/passes/links.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

class Matcher {
 public:
  explicit Matcher(Graph& graph) : graph_(graph), links_(graph) {}

  // x * sigmoid(x)
  std::optional<ValueId> Swish(const Node& node) const {
    return Gated(&node, [&](ValueId gate) -> std::optional<ValueId> {
      const Node* sigmoid = Step(links_.ProducerForOneReader(gate), kLogistic);
      return sigmoid != nullptr ? std::optional(sigmoid->inputs[0]) : std::nullopt;
    });
  }

  // x * clamp(x / 6 + 1 / 2, 0, 1) or x * clamp(x + 3, 0, 6) / 6
  std::optional<ValueId> HardSwish(const Node& node) const {
    const auto hard_sigmoid = [&](ValueId gate) {
      return Operand(Before(Operand(Before(gate), kAdd, 0.5F, {0, 1})), kMultiply, 1.0F / 6);
    };
    const auto shifted_relu6 = [&](ValueId gate) -> std::optional<ValueId> {
      const Node* relu6 = Step(Before(gate), kIdentity, {0, 6});
      return relu6 != nullptr ? Operand(Before(relu6->inputs[0]), kAdd, 3) : std::nullopt;
    };
    if (const std::optional<ValueId> x = Gated(&node, hard_sigmoid)) return x;
    return Gated(Before(Operand(&node, kDivide, 6)), shifted_relu6);
  }

 private:
  const Node* Before(std::optional<ValueId> id) const {
    return id ? links_.ProducerForOneReader(*id) : nullptr;
  }

  // The node if it applies this function in FP32, and otherwise null.
  const Node* Step(const Node* node, const ScalarFunction& function, Clamp clamp = {}) const {
    const Elementwise* op = node != nullptr ? node->As<Elementwise>() : nullptr;
    if (op == nullptr || op->function != &function || op->clamp != clamp) return nullptr;
    const Value& input = graph_.values[node->inputs[0]];
    const Value& output = graph_.values[node->outputs[0]];
    const bool suits = input.dtype == DType::kFloat32 && output.dtype == DType::kFloat32 &&
                       input.shape.size() == output.shape.size();
    return suits ? node : nullptr;
  }

  // The first input of a node whose second is the given number.
  std::optional<ValueId> Operand(const Node* node, const ScalarFunction& function, float number,
                                 Clamp clamp = {}) const {
    if (Step(node, function, clamp) == nullptr) return std::nullopt;
    const Value& constant = graph_.values[node->inputs[1]];
    if (!constant.is_constant || constant.dtype != DType::kFloat32 ||
        ElementCount(constant.shape) != 1 ||
        !(std::abs(constant.data->values<float>()[0] - number) <= 2e-7F * number))
      return std::nullopt;
    return node->inputs[0];
  }

  // x, for a product of x and a value that `source_of_gate` traces back to x.
  template <typename Trace>
  std::optional<ValueId> Gated(const Node* node, Trace source_of_gate) const {
    if (Step(node, kMultiply) == nullptr) return std::nullopt;
    for (const size_t i : {0, 1}) {
      if (source_of_gate(node->inputs[i]) == node->inputs[1 - i]) return node->inputs[1 - i];
    }
    return std::nullopt;
  }

  const Graph& graph_;
  Links links_;
};

}  // namespace

void RecognizeActivations(Graph& graph) {
  const Matcher matcher(graph);
  for (Node& node : graph.nodes) {
    if (node.is_planned) continue;
    const std::optional<ValueId> swish = matcher.Swish(node);
    if (const std::optional<ValueId> x = swish ? swish : matcher.HardSwish(node)) {
      node.op = std::make_shared<Elementwise>(swish ? kSwish : kHardSwish);
      node.inputs = {*x};
    }
  }
  RemoveDeadNodes(graph);
}

}  // namespace inferry
