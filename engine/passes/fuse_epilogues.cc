#include <memory>
#include <optional>
#include <vector>

#include "engine/ops/conv.h"
#include "engine/ops/elementwise.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

const Epilogue* EpilogueOf(const Node& node) {
  if (const auto* conv = node.As<Conv>()) return &conv->epilogue;
  if (const auto* dense = node.As<Dense>()) return &dense->epilogue;
  return nullptr;
}

Node WithEpilogue(Node node, const Epilogue& epilogue) {
  if (const auto* conv = node.As<Conv>()) {
    node.op = std::make_shared<Conv>(conv->window, conv->groups, epilogue);
  } else {
    node.op = std::make_shared<Dense>(node.As<Dense>()->keep_axes, epilogue);
  }
  return node;
}

// `producer`, which feeds input `position` of the Elementwise `consumer`, doing the work of both.
std::optional<Node> Fuse(const Graph& graph, const Node& producer, const Node& consumer,
                         size_t position) {
  const Epilogue* epilogue = EpilogueOf(producer);
  if (epilogue == nullptr || epilogue->function != &kIdentity) return std::nullopt;
  // Quantized tensors are rounded after each operator, which is part of the result.
  for (const ValueId id :
       {producer.inputs[0], consumer.inputs.front(), consumer.inputs.back(), consumer.outputs[0]}) {
    if (graph.values[id].dtype != DType::kFloat32) return std::nullopt;
  }
  const Elementwise& step = *consumer.As<Elementwise>();
  const bool clamps_already = epilogue->clamp != Clamp{};

  if (step.function == &kIdentity && !clamps_already) return WithEpilogue(producer, {step.clamp});
  if (step.function->arity == 1 && step.clamp == Clamp{}) {
    return WithEpilogue(producer, {epilogue->clamp, step.function});
  }
  if (step.function != &kAdd || clamps_already || producer.inputs.size() > kResidualInput)
    return std::nullopt;

  // A residual has no broadcasting, neither over an item's axes nor, as a constant, over items.
  const ValueId residual = consumer.inputs[1 - position];
  const Value& value = graph.values[residual];
  if (value.is_constant || !IsKnown(value.shape) ||
      value.shape != graph.values[producer.outputs[0]].shape) {
    return std::nullopt;
  }
  Node fused = WithEpilogue(producer, {step.clamp});
  fused.inputs.push_back(residual);
  return fused;
}

}  // namespace

void FuseEpilogues(Graph& graph) {
  std::vector<int> readers(graph.values.size());
  for (const Port& output : graph.outputs) ++readers[output.value];
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) ++readers[id];
  }
  std::vector<const Node*> producers(graph.values.size());
  for (Node& node : graph.nodes) {
    for (size_t i = 0; node.As<Elementwise>() != nullptr && i < node.inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      if (readers[id] != 1 || producers[id] == nullptr) continue;
      // The fused node takes the consumer's place, where the residual is sure to be ready.
      if (std::optional<Node> fused = Fuse(graph, *producers[id], node, i)) {
        node.op = fused->op;
        node.inputs = fused->inputs;
      }
    }
    for (const ValueId id : node.outputs) producers[id] = &node;
  }
  RemoveDeadNodes(graph);
}

}  // namespace inferry
