#include <algorithm>
#include <memory>

#include "engine/ops/elementwise.h"
#include "engine/passes/links.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

constexpr int64_t kFewChannels = 16;
constexpr int64_t kMostRepeatedElements = 1 << 16;  // In the whole graph.

// Not one number: with those, models compute coordinates, whose rounding may matter.
bool HasConstants(const Graph& graph, const Node& node) {
  const Value& value = graph.values[node.inputs[1]];
  return value.is_constant && ElementCount(value.shape) > 1;
}

void FuseWithProducer(const Graph& graph, const Links& links, Node& node) {
  const Elementwise* op = FloatArithmetic(graph, &node);
  if (op == nullptr) return;
  const Node* producer = links.ProducerForOneReader(node.inputs[0]);
  const Elementwise* before = FloatArithmetic(graph, producer);
  if (before == nullptr || before->clamp != Clamp()) return;
  if (op->function == &kIdentity) {
    node.op = std::make_shared<Elementwise>(*before->function, op->clamp, before->refusal);
    node.inputs = producer->inputs;
  } else if (op->function == &kAdd && before->function == &kMultiply && HasConstants(graph, node) &&
             HasConstants(graph, *producer)) {
    node.op = std::make_shared<Elementwise>(kMultiplyAdd, op->clamp);
    node.inputs = {producer->inputs[0], producer->inputs[1], node.inputs[1]};
  }
}

void RepeatAlongRows(Graph& graph, Node& node, int64_t& room) {
  const Shape shape = graph.values[node.outputs[0]].shape;
  if (node.is_planned || node.As<Elementwise>() == nullptr || Rank(shape) < 3) return;
  const int64_t width = shape.end()[-2];
  const int64_t channels = shape.back();
  if (width < 2 || channels < 2 || channels >= kFewChannels || node.op->checks_operand()) return;
  for (ValueId& id : node.inputs) {
    const Value value = graph.values[id];
    if (!value.is_constant || value.quantization.scales.size() > 1 ||
        ElementCount(value.shape) != channels || value.shape.back() != channels ||
        width * channels > room)
      continue;
    room -= width * channels;
    Tensor row(value.dtype, {width, channels});
    const absl::Span<const std::byte> pixel = value.data->bytes();
    for (int64_t x = 0; x < width; ++x)
      std::ranges::copy(pixel, &row.mutable_bytes()[x * pixel.size()]);
    id = graph.AddConstant(value.name, row, value.quantization);
  }
}

}  // namespace

void FuseArithmetic(Graph& graph) {
  const Links links(graph);
  for (Node& node : graph.nodes) FuseWithProducer(graph, links, node);
  int64_t room = kMostRepeatedElements;
  for (Node& node : graph.nodes) RepeatAlongRows(graph, node, room);
  RemoveDeadNodes(graph);
}

}  // namespace inferry
