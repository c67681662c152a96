#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "engine/ops/conv.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/reshape.h"
#include "engine/passes/links.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

// The product of the other sizes, if exactly one is dynamic.
std::optional<int64_t> StaticElementCount(Shape shape) {
  if (std::ranges::count(shape, kDynamic) != 1) return std::nullopt;
  std::ranges::replace(shape, kDynamic, 1);
  return ElementCount(shape);
}

// Every value's shape, with a negative symbol for each dynamic dimension. Equal symbols mean sizes
// that are equal in any request.
std::vector<Shape> SymbolicShapes(const Graph& graph) {
  std::vector<Shape> shapes;
  int64_t next_name = kDynamic;
  for (const Value& value : graph.values) {
    for (int64_t& size : shapes.emplace_back(value.shape))
      size = size == kDynamic ? --next_name : size;
  }
  for (const Node& node : graph.nodes) {
    std::vector<Shape> inputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId id : node.inputs) inputs.push_back(graph.values[id].shape);
    const Shape& output = graph.values[node.outputs[0]].shape;
    std::vector<std::set<int64_t>> sources(output.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      for (int axis = 0; axis < Rank(inputs[i]); ++axis) {
        const AxisMapping mapping = node.op->Trace({i, axis, inputs, output});
        if (mapping.relation >= AxisRelation::kSameSize)
          sources[mapping.axis].insert(shapes[node.inputs[i]][axis]);
      }
    }
    // A reshape keeps the count of elements.
    if (node.As<ShapeChange>() != nullptr && StaticElementCount(output) > 0 &&
        StaticElementCount(output) == StaticElementCount(inputs[0])) {
      sources[std::ranges::find(output, kDynamic) - output.begin()] = {
          std::ranges::min(shapes[node.inputs[0]])};
    }
    // Of two dynamic sizes, either may be the 1 that is broadcast.
    for (size_t axis = 0; axis < output.size(); ++axis) {
      if (output[axis] == kDynamic && sources[axis].size() == 1)
        shapes[node.outputs[0]][axis] = *sources[axis].begin();
    }
  }
  return shapes;
}

// Returns `producer` fused with the Elementwise `consumer`, whose input `position` it feeds.
std::optional<Node> Fuse(const Graph& graph, const std::vector<Shape>& named_shapes, Node producer,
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
  if (graph.values[residual].is_constant ||
      named_shapes[residual] != named_shapes[producer.outputs[0]])
    return std::nullopt;
  producer.inputs.push_back(residual);
  return with(is_linear ? Epilogue{step.clamp}
                        : Epilogue{epilogue->clamp, epilogue->function, /*residual_is_last=*/true});
}

}  // namespace

void FuseEpilogues(Graph& graph) {
  const Links links(graph);
  const std::vector<Shape> named_shapes = SymbolicShapes(graph);
  for (Node& node : graph.nodes) {
    for (size_t i = 0; node.As<Elementwise>() != nullptr && i < node.inputs.size(); ++i) {
      const Node* producer = links.ProducerForOneReader(node.inputs[i]);
      if (producer == nullptr) continue;
      // The fused node takes the consumer's place, where the residual is sure to be ready.
      if (std::optional<Node> fused = Fuse(graph, named_shapes, *producer, node, i)) {
        node.op = fused->op;
        node.inputs = fused->inputs;
      }
    }
  }
  RemoveDeadNodes(graph);
}

}  // namespace inferry
