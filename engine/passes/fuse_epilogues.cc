#include <optional>

#include "engine/ops/conv.h"
#include "engine/ops/elementwise.h"
#include "engine/passes/links.h"
#include "engine/passes/passes.h"
#include "engine/passes/symbolic_shapes.h"

namespace inferry {
namespace {

// Returns `producer` fused with the Elementwise `consumer`, whose input `position` it feeds.
std::optional<Node> Fuse(const Graph& graph, const SymbolicShapes& shapes, Node producer,
                         const Node& consumer, size_t position) {
  const Epilogue* epilogue = EpilogueOf(*producer.op);
  if (epilogue == nullptr || epilogue->residual_is_last) return std::nullopt;
  // Quantized tensors are rounded after each operator, which is part of the result.
  for (const ValueId id :
       {producer.inputs[0], consumer.inputs.front(), consumer.inputs.back(), consumer.outputs[0]}) {
    if (graph.values[id].dtype != DType::kFloat32) return std::nullopt;
  }
  const Elementwise& step = *consumer.As<Elementwise>();
  const bool is_linear = *epilogue == Epilogue{};
  const auto with = [&](const Epilogue& fused) {
    producer.op = WithEpilogue(*producer.op, fused);
    return producer;
  };

  if (step.function == &kIdentity && is_linear) return with({step.clamp});
  if (step.function->arity == 1 && step.clamp == Clamp{} && epilogue->function == &kIdentity)
    return with({epilogue->clamp, step.function});
  if (step.function != &kAdd || (!is_linear && step.clamp != Clamp{}) ||
      producer.inputs.size() > kResidualInput)
    return std::nullopt;

  // A residual has no broadcasting, neither over an item's axes nor, as a constant, over items.
  const ValueId residual = consumer.inputs[1 - position];
  if (graph.values[residual].is_constant || shapes[residual] != shapes[producer.outputs[0]])
    return std::nullopt;
  producer.inputs.push_back(residual);
  return with(is_linear ? Epilogue{step.clamp}
                        : Epilogue{epilogue->clamp, epilogue->function, /*residual_is_last=*/true});
}

}  // namespace

void FuseEpilogues(Graph& graph) {
  const Links links(graph);
  const SymbolicShapes shapes(graph);
  for (Node& node : graph.nodes) {
    for (size_t i = 0; node.As<Elementwise>() != nullptr && i < node.inputs.size(); ++i) {
      const Node* producer = links.ProducerForOneReader(node.inputs[i]);
      if (producer == nullptr) continue;
      // The fused node takes the consumer's place, where the residual is sure to be ready.
      if (std::optional<Node> fused = Fuse(graph, shapes, *producer, node, i)) {
        node.op = fused->op;
        node.inputs = fused->inputs;
      }
    }
  }
  RemoveDeadNodes(graph);
}

}  // namespace inferry
