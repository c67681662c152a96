#include <memory>
#include <utility>

#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"

namespace inferry {

void CanonicalizeArithmetic(Graph& graph) {
  const Links links(graph);
  const Matcher matcher(graph, links);
  for (Node& node : graph.nodes) {
    const auto* op = matcher.As<Elementwise>(&node);
    if (op == nullptr || op->function->arity != 2) continue;
    if ((op->function == &kAdd || op->function == &kMultiply) &&
        graph.values[node.inputs[0]].is_constant)
      std::swap(node.inputs[0], node.inputs[1]);
    const auto become = [&](const ScalarFunction& function, ValueId input) {
      if (graph.values[input].shape != graph.values[node.outputs[0]].shape) return;
      node.op = std::make_shared<Elementwise>(function);
      node.inputs = {input};
    };
    if (op->clamp != Clamp()) continue;
    const std::optional<float> exponent =
        op->function == &kPower ? matcher.Scalar(node.inputs[1]) : std::nullopt;
    if (exponent == 2 || (op->function == &kMultiply && node.inputs[0] == node.inputs[1])) {
      become(kSquare, node.inputs[0]);
    } else if (exponent == 3) {
      become(kCube, node.inputs[0]);
    } else if (op->function == &kDivide && matcher.Scalar(node.inputs[0]) == 1) {
      if (const Node* root = matcher.Step(matcher.Maker(node.inputs[1]), kSqrt))
        become(kRsqrt, root->inputs[0]);
    }
  }
  RemoveDeadNodes(graph);
}

}  // namespace inferry
