#include <memory>
#include <optional>
#include <vector>

#include "engine/base/status_macros.h"
#include "engine/ops/elementwise.h"
#include "engine/passes/links.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

bool Applies(const Graph& graph, const Node* node, const ScalarFunction& function) {
  const Elementwise* op = FloatArithmetic(graph, node);
  return op != nullptr && op->function == &function;
}

// s, if the node is x + x * s with x at `position` and an s for each channel.
std::optional<ValueId> GateOf(const Graph& graph, const Links& links, const Node& node,
                              size_t position) {
  if (!Applies(graph, &node, kAdd)) return std::nullopt;
  const Node* product = links.ProducerForOneReader(node.inputs[1 - position]);
  if (!Applies(graph, product, kMultiply) || product->As<Elementwise>()->clamp != Clamp())
    return std::nullopt;
  for (const size_t i : {0, 1}) {
    const Value& gate = graph.values[product->inputs[i]];
    if (product->inputs[1 - i] == node.inputs[position] && !gate.is_constant &&
        Rank(gate.shape) == 4 && gate.shape[1] == 1 && gate.shape[2] == 1)
      return product->inputs[i];
  }
  return std::nullopt;
}

absl::Status FactorGate(Graph& graph, const Links& links, Node& node) {
  for (const size_t position : {0, 1}) {
    const std::optional<ValueId> gate = GateOf(graph, links, node, position);
    if (!gate) continue;
    const ValueId one = graph.AddConstant("", FromDoubles(DType::kFloat32, {1}, {1}));
    ASSIGN_OR_RETURN(const std::vector<ValueId> factor,
                     graph.AddNode({std::make_shared<Elementwise>(kAdd), {*gate, one}}));
    node.op = std::make_shared<Elementwise>(kMultiply, node.As<Elementwise>()->clamp);
    node.inputs = {node.inputs[position], factor[0]};
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status FactorGates(Graph& graph) { return RewriteNodes(graph, FactorGate); }

}  // namespace inferry
