#ifndef INFERRY_ENGINE_PASSES_LINKS_H_
#define INFERRY_ENGINE_PASSES_LINKS_H_

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/base/status_macros.h"
#include "engine/graph/graph.h"
#include "engine/ops/elementwise.h"
#include "engine/passes/passes.h"

namespace inferry {

inline bool IsFloatConstant(const Value& value) {
  return value.is_constant && value.dtype == DType::kFloat32;
}

// The node's operator if it is an Elementwise from FP32 to FP32, and otherwise null.
inline const Elementwise* FloatArithmetic(const Graph& graph, const Node* node) {
  const auto is_float = [&](ValueId id) { return graph.values[id].dtype == DType::kFloat32; };
  return node != nullptr && !node->is_planned && std::ranges::all_of(node->inputs, is_float) &&
                 std::ranges::all_of(node->outputs, is_float)
             ? node->As<Elementwise>()
             : nullptr;
}

enum class Conversion { kQuantize, kDequantize };

// Whether a node does nothing but turn FP32 into a quantized type, or the reverse.
inline bool IsConversion(const Graph& graph, const Node& node, Conversion conversion) {
  const auto* op = node.As<Elementwise>();
  if (op == nullptr || op->function != &kIdentity || op->clamp != Clamp()) return false;
  const bool quantizes = conversion == Conversion::kQuantize;
  const Value& real = graph.values[(quantizes ? node.inputs : node.outputs)[0]];
  const Value& stored = graph.values[(quantizes ? node.outputs : node.inputs)[0]];
  return real.dtype == DType::kFloat32 && stored.type().is_quantized();
}

// Each value's producer and reader count. Stays valid while a pass replaces nodes in place by ones
// with the same outputs, though the counts may then be too high.
class Links {
 public:
  explicit Links(Graph& graph) : readers_(graph.CountReaders()), producers_(graph.values.size()) {
    for (Node& node : graph.nodes) {
      for (const ValueId id : node.outputs) producers_[id] = node.is_planned ? nullptr : &node;
    }
  }

  // Whether the current pass added the value.
  bool IsNew(ValueId id) const { return id >= std::ssize(producers_); }
  // Null for an input or a constant.
  Node* Producer(ValueId id) const { return IsNew(id) ? nullptr : producers_[id]; }
  // Null too if the value has more than one reader.
  Node* ProducerForOneReader(ValueId id) const {
    return Producer(id) != nullptr && readers_[id] == 1 ? Producer(id) : nullptr;
  }

 private:
  std::vector<int> readers_;
  std::vector<Node*> producers_;
};

// Calls `rewrite` on each node. Nodes that it adds to the graph go before that node. The links show
// the original nodes.
inline absl::Status RewriteNodes(
    Graph& graph, absl::FunctionRef<absl::Status(Graph&, const Links&, Node&)> rewrite) {
  const Links links(graph);
  // The links point into the old vector, whose elements a move leaves in place.
  const std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (Node node : nodes) {
    RETURN_IF_ERROR(rewrite(graph, links, node));
    graph.nodes.push_back(std::move(node));
  }
  RemoveDeadNodes(graph);
  return absl::OkStatus();
}

}  // namespace inferry

#endif  // INFERRY_ENGINE_PASSES_LINKS_H_
