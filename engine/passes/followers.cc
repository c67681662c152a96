#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "engine/graph/samples.h"
#include "engine/ops/conv.h"
#include "engine/ops/pool.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reshape.h"
#include "engine/ops/resize.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

// The graph with one axis of an input made longer, along with those that must equal it.
struct Variation {
  std::vector<PortAxis> axes;
  Resolution resolution;
};

std::vector<Variation> Vary(const Graph& graph, absl::Span<const PortAxis> axes,
                            const std::vector<Shape>& base, const std::vector<Shape>& larger) {
  std::vector<Variation> variations;
  std::vector<PortAxis> left(axes.begin(), axes.end());
  while (!left.empty()) {
    const PortAxis first = left.front();
    std::vector<PortAxis> alike = left;
    std::erase_if(alike, [&](PortAxis other) { return other.axis != first.axis; });
    for (const std::vector<PortAxis>& group : {std::vector{first}, alike, left}) {
      std::vector<Shape> shapes = base;
      for (const auto& [port, axis] : group) shapes[port][axis] = larger[port][axis];
      absl::StatusOr<Resolution> resolution = graph.Resolve(shapes);
      if (!resolution.ok()) continue;
      for (const PortAxis& member : group) std::erase(left, member);
      variations.push_back({group, *std::move(resolution)});
      break;
    }
    std::erase(left, first);
  }
  return variations;
}

// An operator's exact scale along an axis, which rounded sizes would not give. 0 if it cuts the
// axis at a fixed position.
std::optional<double> StatedScale(const Node& node, const AxisQuery& query) {
  const Window* window = node.As<Conv>() != nullptr   ? &node.As<Conv>()->window
                         : node.As<Pool>() != nullptr ? &node.As<Pool>()->window
                                                      : nullptr;
  if (window != nullptr && query.axis > 0 && !query.is_last())
    return 1 / static_cast<double>(
                   (query.axis == Rank(query.output) - 2 ? window->x : window->y).stride);
  if (const auto* slice = node.As<Slice>();
      slice != nullptr && !node.bind && query.axis < std::ssize(slice->ranges)) {
    const Slice::Range& range = slice->ranges[query.axis];
    const int64_t end = range.end.value_or(kMaxElements);
    return end >= 0 && end < kMaxElements ? 0 : 1 / static_cast<double>(range.step);
  }
  if (const auto* resize = node.As<Resize>()) {
    const int which = query.axis - resize->first_axis;
    if ((which == 0 || which == 1) && resize->axes[which].size == kDynamic)
      return resize->axes[which].scale;
  }
  return std::nullopt;
}

// Carries the axes of one variation from the inputs to the outputs.
class AxisTracker {
 public:
  AxisTracker(const Graph& graph, const Resolution& base, const std::vector<Variation>& variations,
              const Variation& own)
      : graph_(graph),
        base_(base),
        variations_(variations),
        own_(own),
        sources_(graph.values.size()) {}

  void AppendFollowers(std::vector<Follower>& followers) {
    for (const PortAxis& source : own_.axes)
      sources_[graph_.inputs[source.port].value][source.axis] = {.input = source};
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      const Node& node = graph_.nodes[index];
      const std::vector<Shape> inputs = Select(base_.shapes, node.inputs);
      for (size_t input = 0; input < inputs.size(); ++input) {
        for (int axis = 0; axis < kMaxRank; ++axis) {
          for (size_t output = 0; output < node.outputs.size(); ++output)
            Follow(index, {input, axis, inputs, base_.shapes[node.outputs[output]], output});
        }
      }
      if (node.As<Reshape>() != nullptr || node.As<Resize>() != nullptr) Regain(node);
    }
    for (int port = 0; port < std::ssize(graph_.outputs); ++port) {
      for (int axis = 0; axis < kMaxRank; ++axis) {
        if (const std::optional<Follower>& found = sources_[graph_.outputs[port].value][axis])
          followers.push_back({{port, axis}, found->input, found->scale});
      }
    }
  }

 private:
  // How much longer an axis gets in this variation. 0 if another changes it too.
  double Growth(ValueId id, int axis) const {
    const int64_t size = base_.shapes[id][axis];
    for (const Variation& other : variations_) {
      if (&other != &own_ && other.resolution.shapes[id][axis] != size) return 0;
    }
    return static_cast<double>(own_.resolution.shapes[id][axis] - size);
  }

  void Follow(size_t index, const AxisQuery& query) {
    const ValueId from = graph_.nodes[index].inputs[query.input];
    const ValueId to = graph_.nodes[index].outputs[query.output_index];
    const int axis = query.axis;
    if (!sources_[from][axis]) return;
    const Node node = {.op = base_.ops[index], .bind = graph_.nodes[index].bind};
    const AxisMapping mapping = node.op->Trace(query);
    if (mapping.relation == AxisRelation::kNone || sources_[to][mapping.axis] ||
        Growth(to, mapping.axis) <= 0)
      return;
    const auto* slice = node.As<Slice>();
    const Node varied = {own_.resolution.ops[index]};
    if (slice != nullptr && axis < std::ssize(slice->ranges) &&
        slice->ranges[axis].begin != varied.As<Slice>()->ranges[axis].begin)
      return;
    const double scale =
        StatedScale(node, query).value_or(Growth(to, mapping.axis) / Growth(from, axis));
    if (scale > 0)
      sources_[to][mapping.axis] = {.input = sources_[from][axis]->input,
                                    .scale = sources_[from][axis]->scale * scale};
  }

  // Recovers a lost axis: a model may flatten an image and restore it, or resize a pooled one back.
  void Regain(const Node& node) {
    const ValueId from = node.inputs[0];
    const ValueId to = node.outputs[0];
    for (int axis = 0; axis < Rank(base_.shapes[from]); ++axis) {
      if (Growth(from, axis) != 0) return;
    }
    const PortAxis source = own_.axes[0];
    for (int axis = 0; axis < Rank(base_.shapes[to]); ++axis) {
      if (const double growth = Growth(to, axis); growth > 0)
        sources_[to][axis] = {
            .input = source,
            .scale = growth / Growth(graph_.inputs[source.port].value, source.axis)};
    }
  }

  const Graph& graph_;
  const Resolution& base_;
  const std::vector<Variation>& variations_;
  const Variation& own_;
  std::vector<std::array<std::optional<Follower>, kMaxRank>> sources_;  // By value and axis.
};

}  // namespace

std::vector<Follower> FindFollowers(const Graph& graph, absl::Span<const PortAxis> input_axes) {
  std::vector<Shape> open = WithRows(graph, 1);
  for (const auto& [port, axis] : input_axes) open[port][axis] = kDynamic;
  auto samples = SampleShapes(graph, open, SIZE_MAX);
  if (!samples.ok() || samples->size() < 2) return {};
  // The two largest, so that they differ even after the longest strides.
  std::ranges::sort(*samples, std::greater<>());
  const Resolution base = *graph.Resolve((*samples)[1]);
  const std::vector<Variation> variations = Vary(graph, input_axes, (*samples)[1], (*samples)[0]);

  std::vector<Follower> followers;
  for (const Variation& variation : variations)
    AxisTracker(graph, base, variations, variation).AppendFollowers(followers);
  std::ranges::sort(followers, {}, [](const Follower& follower) {
    return std::pair(follower.output.port, follower.output.axis);
  });
  return followers;
}

}  // namespace inferry
