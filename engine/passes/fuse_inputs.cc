#include <algorithm>
#include <memory>
#include <vector>

#include "engine/ops/conv.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/resize.h"
#include "engine/passes/links.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

constexpr int64_t kWidestMargin = 64;

// A node's operator if it is an Op without settings, and otherwise null.
template <typename Op>
const Op* StaticOp(const Node* node) {
  return node != nullptr && !node->bind ? node->As<Op>() : nullptr;
}

const Pad* ZeroPadding(const Graph& graph, const Node* node) {
  const Pad* pad = StaticOp<Pad>(node);
  if (pad == nullptr) return nullptr;
  const Value& filler = graph.values[node->inputs[1]];
  const Quantization& quantization = graph.values[node->outputs[0]].quantization;
  const bool is_zero =
      filler.is_constant && ToFloats(*filler.data, quantization).values<float>()[0] == 0;
  return is_zero ? pad : nullptr;
}

// By value, whether it is empty for some request. A slice or a setting can make a dynamic size 0.
std::vector<bool> MayBeEmpty(const Graph& graph) {
  std::vector<bool> result;
  result.reserve(graph.values.size());
  for (const Value& value : graph.values) result.push_back(IsEmpty(value.shape));
  for (const Node& node : graph.nodes) {
    if (node.As<Conv>() != nullptr || node.As<Resize>() != nullptr) continue;  // Never empty.
    const bool can_give_none =
        node.bind || node.As<Slice>() != nullptr ||
        std::ranges::any_of(node.inputs, [&](ValueId id) -> bool { return result[id]; });
    for (const ValueId id : node.outputs)
      result[id] = result[id] || (can_give_none && !IsKnown(graph.values[id].shape));
  }
  return result;
}

// Pad accepts an empty image and Conv does not, so a Pad that may get one is not fused.
void FuseMargins(const Graph& graph, const Links& links, const std::vector<bool>& may_be_empty,
                 Node& node) {
  const Node* producer = links.Producer(node.inputs[kDataInput]);
  const Pad* pad = ZeroPadding(graph, producer);
  Conv conv = *node.As<Conv>();
  if (pad == nullptr || conv.window.padding != Padding::kValid || Rank(pad->before) != 4 ||
      pad->before[0] + pad->after[0] + pad->before[3] + pad->after[3] != 0 ||
      std::max(std::ranges::max(pad->before), std::ranges::max(pad->after)) > kWidestMargin ||
      may_be_empty[producer->inputs[0]])
    return;
  for (const int axis : {1, 2}) {
    WindowAxis& window = axis == 1 ? conv.window.y : conv.window.x;
    window.margin_before += pad->before[axis];
    window.margin_after += pad->after[axis];
  }
  node.op = std::make_shared<Conv>(conv);
  node.inputs[kDataInput] = producer->inputs[0];
}

void FuseAddedChannels(const Graph& graph, const Links& links, Node& node) {
  const Node* producer = links.Producer(node.inputs[kResidualInput]);
  const Pad* pad = ZeroPadding(graph, producer);
  const auto is_zero = [](int64_t amount) { return amount == 0; };
  if (pad == nullptr || pad->after.empty() || !std::ranges::all_of(pad->before, is_zero) ||
      !std::all_of(pad->after.begin(), pad->after.end() - 1, is_zero) ||
      graph.values[producer->inputs[0]].shape.back() < 1)
    return;
  node.inputs[kResidualInput] = producer->inputs[0];
}

// A strided slice of `source`: every `steps`th pixel, starting at `firsts`.
struct Phase {
  ValueId source;
  Shape firsts = Shape(4, 0);
  Shape steps = Shape(4, 1);
};

Phase TraceSlices(const Links& links, ValueId id) {
  Phase phase{id};
  while (const Slice* slice = StaticOp<Slice>(links.Producer(phase.source))) {
    const auto goes_forwards = [](const Slice::Range& range) {
      return range.begin.value_or(0) >= 0 && range.step > 0 && range.step <= kWidestMargin;
    };
    if (!std::ranges::all_of(slice->ranges, goes_forwards) ||
        std::ranges::max(phase.steps) > kWidestMargin)
      break;
    for (size_t axis = 0; axis < slice->ranges.size(); ++axis) {
      const Slice::Range& range = slice->ranges[axis];
      phase.firsts[axis] = range.begin.value_or(0) + phase.firsts[axis] * range.step;
      phase.steps[axis] *= range.step;
    }
    phase.source = links.Producer(phase.source)->inputs[0];
  }
  return phase;
}

// The phases of a stem input that a Concat stacks as channels. Empty unless it has step * step.
std::vector<Phase> StackedPhases(const Graph& graph, const Links& links, const Node* node,
                                 bool planar) {
  const Concat* concat = StaticOp<Concat>(node);
  if (concat == nullptr || concat->axis != (planar ? 1 : 3)) return {};
  const int y = planar ? 2 : 1;
  std::vector<Phase> phases;
  for (const ValueId id : node->inputs) {
    const Phase& phase = phases.emplace_back(TraceSlices(links, id));
    const int64_t step = phases[0].steps[y];
    Shape covered = graph.values[id].shape;
    if (phase.source != phases[0].source || !IsKnown(covered) ||
        step * step != std::ssize(node->inputs))
      return {};
    for (int axis = 0; axis < 4; ++axis) {
      const int64_t wanted = axis == y || axis == y + 1 ? step : 1;
      if (phase.steps[axis] != wanted || phase.firsts[axis] >= wanted) return {};
      covered[axis] *= wanted;
    }
    if (covered != graph.values[phase.source].shape) return {};
  }
  return phases;
}

// A window over the stacked phases is a larger one over the original image.
void FusePhases(Graph& graph, const Links& links, bool planar, Conv& conv,
                std::vector<ValueId>& inputs) {
  const std::vector<Phase> phases =
      StackedPhases(graph, links, links.Producer(inputs[kDataInput]), planar);
  const Value& old = graph.values[inputs[kWeightsInput]];
  if (phases.empty() || !old.is_constant || conv.groups != 1 ||
      conv.window.padding == Padding::kCeil || conv.window.y.dilation * conv.window.x.dilation != 1)
    return;
  const int y = planar ? 2 : 1;
  const int64_t step = phases[0].steps[y];
  const Shape& stacked = graph.values[inputs[kDataInput]].shape;
  const auto enlarge = [&](const WindowAxis& axis, int64_t size) {
    const WindowAxis fitted = conv.window.Fitted(axis, size);
    return WindowAxis{fitted.size * step, fitted.stride * step, 1, fitted.margin_before * step,
                      fitted.margin_after * step};
  };
  const Conv larger({enlarge(conv.window.y, stacked[y]), enlarge(conv.window.x, stacked[y + 1])}, 1,
                    conv.epilogue);
  const int64_t depth = old.shape[3] / std::ssize(phases);
  const Shape shape = {old.shape[0], larger.window.y.size, larger.window.x.size, depth};
  if (!larger.SuitsStemConv(shape)) return;

  Tensor weights(DType::kFloat32, shape);
  const float* from = old.data->values<float>().data();
  for (int64_t row = 0; row < old.shape[0] * old.shape[1]; ++row) {
    for (int64_t kx = 0; kx < old.shape[2]; ++kx) {
      for (const Phase& phase : phases) {
        const int64_t tap =
            (row * step + phase.firsts[y]) * shape[2] + kx * step + phase.firsts[y + 1];
        for (int64_t i = 0; i < depth; ++i)
          weights.mutable_values<float>()[tap * depth + i] += *from++;
      }
    }
  }
  conv = larger;
  inputs[kDataInput] = phases[0].source;
  inputs[kWeightsInput] = graph.AddConstant(old.name, weights);
}

void FuseStemInput(Graph& graph, const Links& links, Node& node) {
  std::vector<ValueId> inputs = node.inputs;
  const Value& input = graph.values[inputs[kDataInput]];
  if (input.dtype != DType::kFloat32 || Rank(input.shape) != 4) return;
  const Node* producer = links.ProducerForOneReader(inputs[kDataInput]);
  const auto* transpose = StaticOp<Transpose>(producer);
  const bool planar =
      transpose != nullptr && !transpose->is_alias && transpose->order == Shape{0, 2, 3, 1};
  if (planar) inputs[kDataInput] = producer->inputs[0];
  Conv conv = *node.As<Conv>();
  FusePhases(graph, links, planar, conv, inputs);
  if (!conv.SuitsStemConv(graph.values[inputs[kWeightsInput]].shape)) return;
  conv.reads_planes = planar;
  node.op = std::make_shared<Conv>(conv);
  node.inputs = inputs;
}

}  // namespace

void FuseInputs(Graph& graph) {
  const Links links(graph);
  const std::vector<bool> may_be_empty = MayBeEmpty(graph);
  for (Node& node : graph.nodes) {
    if (StaticOp<Conv>(&node) == nullptr) continue;
    FuseMargins(graph, links, may_be_empty, node);
    if (node.inputs.size() > kResidualInput) FuseAddedChannels(graph, links, node);
    FuseStemInput(graph, links, node);
  }
  RemoveDeadNodes(graph);
}

}  // namespace inferry
