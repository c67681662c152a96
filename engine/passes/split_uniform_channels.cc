#include <algorithm>
#include <memory>
#include <vector>

#include "engine/base/status_macros.h"
#include "engine/ops/conv.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/resize.h"
#include "engine/passes/links.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

// Whether the node resizes one FP32 pixel to an image of nothing but copies of it.
bool StretchesPixel(const Graph& graph, const Node* node) {
  const Resize* resize = node != nullptr && !node->bind ? node->As<Resize>() : nullptr;
  if (resize == nullptr) return false;
  const Value& input = graph.values[node->inputs[0]];
  const Shape& output = graph.values[node->outputs[0]].shape;
  if (resize->first_axis != 1 || input.dtype != DType::kFloat32 || !IsKnown(output) ||
      !Compatible(input.shape, {kDynamic, 1, 1, kDynamic}) || !IsKnown(input.shape) ||
      IsEmpty(output))
    return false;
  const auto is_outside = [](const Resize::Filter::Tap& tap) { return tap.index < 0; };
  return std::ranges::none_of(resize->FilterFor(0, 1, output[1]).taps, is_outside) &&
         std::ranges::none_of(resize->FilterFor(1, 1, output[2]).taps, is_outside);
}

bool IsPlainPointwise(const Graph& graph, const Node& node) {
  const auto* conv = node.As<Conv>();
  return conv != nullptr && !node.bind && conv->groups == 1 && conv->window.is_pointwise() &&
         node.inputs.size() <= kResidualInput &&
         IsFloatConstant(graph.values[node.inputs[kWeightsInput]]);
}

ValueId InputChannels(Graph& graph, ValueId weights, int64_t first, int64_t count) {
  const Tensor old = *graph.values[weights].data;
  Tensor part(DType::kFloat32, {old.shape()[0], 1, 1, count});
  for (int64_t row = 0; row < old.shape()[0]; ++row) {
    std::copy_n(&old.values<float>()[row * old.shape()[3] + first], count,
                &part.mutable_values<float>()[row * count]);
  }
  return graph.AddConstant(graph.values[weights].name, part);
}

// Computes the pixel's contribution as a residual of `layer`, which keeps the other channels.
absl::Status Split(Graph& graph, const Node& concat, size_t position, const Node& resize,
                   Node& layer) {
  const ValueId image = concat.inputs[1 - position];
  const int64_t uniform = graph.values[resize.inputs[0]].shape[3];
  const ValueId weights = layer.inputs[kWeightsInput];
  const int64_t channels = graph.values[weights].shape[0];
  const int64_t varying = graph.values[weights].shape[3] - uniform;
  const ValueId zeros = graph.AddConstant("", Tensor(DType::kFloat32, {channels}));
  ASSIGN_OR_RETURN(
      const std::vector<ValueId> pixel,
      graph.AddNode(
          {std::make_shared<Conv>(Window(), 1, Epilogue()),
           {resize.inputs[0], InputChannels(graph, weights, position == 0 ? 0 : varying, uniform),
            zeros}}));
  Shape shape = graph.values[resize.outputs[0]].shape;
  shape[3] = channels;
  ASSIGN_OR_RETURN(const std::vector<ValueId> added,
                   graph.AddNode({std::make_shared<Broadcast>(shape), pixel}));
  layer.inputs = {image, InputChannels(graph, weights, position == 0 ? uniform : 0, varying),
                  layer.inputs[kBiasInput], added[0]};
  return absl::OkStatus();
}

absl::Status SplitIfUniform(Graph& graph, const Links& links, Node& node) {
  const Node* concat =
      IsPlainPointwise(graph, node) ? links.ProducerForOneReader(node.inputs[kDataInput]) : nullptr;
  if (concat == nullptr || concat->As<Concat>() == nullptr || concat->As<Concat>()->axis != 3 ||
      concat->inputs.size() != 2)
    return absl::OkStatus();
  for (const size_t i : {0, 1}) {
    const Node* resize = links.Producer(concat->inputs[i]);
    const Value& other = graph.values[concat->inputs[1 - i]];
    if (StretchesPixel(graph, resize) && !other.is_constant && other.shape[3] >= 1)
      return Split(graph, *concat, i, *resize, node);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status SplitUniformChannels(Graph& graph) { return RewriteNodes(graph, SplitIfUniform); }

}  // namespace inferry
