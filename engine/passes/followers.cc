#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "engine/graph/samples.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reshape.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

// The graph at two sizes, which differ in every open axis.
using Samples = std::array<Resolution, 2>;

// The axis of an output that an input's axis runs along at both sizes.
std::optional<int> Trace(const Graph& graph, const Samples& samples, size_t index, size_t input,
                         int axis, size_t output) {
  std::array<AxisFate, 2> fates;
  std::array<int64_t, 2> from{};
  std::array<int64_t, 2> to{};
  std::array<std::optional<int64_t>, 2> begins;
  for (size_t i = 0; i < samples.size(); ++i) {
    const Node node = graph.Bound(index, samples[i]);
    const std::vector<Shape> inputs = Select(samples[i].shapes, node.inputs);
    const Shape& result = samples[i].shapes[node.outputs[output]];
    fates[i] = node.op->Trace({input, axis, inputs, result, output});
    if (fates[i].kinship == Kinship::kNone) return std::nullopt;
    from[i] = inputs[input][axis];
    to[i] = result[fates[i].axis];
    if (const auto* slice = node.As<Slice>(); slice != nullptr && axis < std::ssize(slice->ranges))
      begins[i] = slice->ranges[axis].begin;
  }
  // A reshape may merge the axis with a fixed one, but not with another that is open.
  const bool merges_open_axes =
      graph.nodes[index].As<ShapeChange>() != nullptr && from[0] * to[1] != from[1] * to[0];
  if (fates[0].axis != fates[1].axis || to[0] == to[1] || merges_open_axes ||
      begins[0] != begins[1])
    return std::nullopt;
  return fates[0].axis;
}

}  // namespace

std::vector<Follower> FindFollowers(const Graph& graph, absl::Span<const PortAxis> input_axes) {
  std::vector<Shape> open = WithRows(graph, 1);
  for (const auto& [port, axis] : input_axes) open[port][axis] = kOpen;
  const auto shapes = SampleShapes(graph, open, 2);
  if (!shapes.ok() || shapes->size() < 2) return {};
  const Samples samples = {*graph.Resolve((*shapes)[0]), *graph.Resolve((*shapes)[1])};

  std::vector<std::array<std::optional<PortAxis>, kMaxRank>> sources(graph.values.size());
  for (const PortAxis& source : input_axes)
    sources[graph.inputs[source.port].value][source.axis] = source;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      for (int axis = 0; axis < kMaxRank; ++axis) {
        const std::optional<PortAxis> source = sources[node.inputs[input]][axis];
        for (size_t output = 0; source && output < node.outputs.size(); ++output) {
          const std::optional<int> to = Trace(graph, samples, index, input, axis, output);
          if (to && !sources[node.outputs[output]][*to])
            sources[node.outputs[output]][*to] = source;
        }
      }
    }
  }

  std::vector<Follower> followers;
  for (int port = 0; port < std::ssize(graph.outputs); ++port) {
    for (int axis = 0; axis < kMaxRank; ++axis) {
      if (const auto& source = sources[graph.outputs[port].value][axis])
        followers.push_back({{port, axis}, *source});
    }
  }
  return followers;
}

}  // namespace inferry
