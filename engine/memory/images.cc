#include "engine/memory/images.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

#include "engine/ops/conv.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/overlap_add.h"
#include "engine/ops/pool.h"
#include "engine/ops/reduce.h"
#include "engine/ops/resize.h"

namespace inferry {

bool TakesImages(const Graph& graph, const Node& node) {
  if (node.placement() != Placement::kDevice || node.inputs.empty()) return false;
  const auto shape = [&](size_t input) { return graph.values[node.inputs[input]].shape; };
  const Shape& output = graph.values[node.outputs[0]].shape;
  if (const auto* reduce = node.As<Reduce>()) return Rank(shape(0)) == 4 && !reduce->axes[3];
  if (Rank(output) != 4) return false;
  // Groups and patches must start at a multiple of four channels.
  if (const auto* conv = node.As<Conv>()) {
    const Shape weights = shape(kWeightsInput);
    return conv->groups == 1 || (weights[3] % 4 == 0 && weights[0] / conv->groups % 4 == 0) ||
           (conv->IsDepthwise(weights) && weights[1] * weights[2] <= Conv::kMostDepthwiseTaps);
  }
  if (node.As<OverlapAdd>() != nullptr) return output[3] % 4 == 0 && Rank(shape(1)) < 4;
  if (const auto* resize = node.As<Resize>()) return resize->first_axis == 1;
  return node.As<Pool>() != nullptr || node.As<Elementwise>() != nullptr;
}

std::vector<bool> ImageCandidates(const Graph& graph) {
  std::vector<bool> candidates;
  candidates.reserve(graph.values.size());
  for (const Value& value : graph.values) {
    candidates.push_back(!value.is_constant && Rank(value.shape) == 4 &&
                         (value.dtype == DType::kFloat32 || value.dtype == DType::kFloat16 ||
                          value.type().is_8_bit()));
  }
  for (const Node& node : graph.nodes) {
    if (const auto* conv = node.As<Conv>(); conv != nullptr && conv->reads_planes)
      candidates[node.inputs[kDataInput]] = false;
    if (node.is_planned || TakesImages(graph, node)) continue;
    for (const auto* ids : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *ids) candidates[id] = false;
    }
  }
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const Port& port : *ports) candidates[port.value] = false;
  }
  return candidates;
}

ImageBlock ImageBlock::Covering(const ImageBlock& other) const {
  return {std::max(width, other.width), std::max(height, other.height), channel_bytes};
}

// Greedy, largest first: each takes the free block that it enlarges least, unless a new block would
// take less memory.
ImagePlan PlanImages(absl::Span<const ImageLifetime> lifetimes, uint64_t max_bytes) {
  std::vector<size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(),
                           [&](size_t i) { return lifetimes[i].block.bytes(); });
  ImagePlan plan{.places = std::vector<int>(lifetimes.size())};
  std::vector<std::map<int, int>> users;  // By block, maps last steps to first steps.
  for (const size_t i : order) {
    const ImageLifetime& wanted = lifetimes[i];
    const auto is_free = [&](size_t number) {
      const auto next = users[number].lower_bound(wanted.first_step);
      return next == users[number].end() || next->second > wanted.last_step;
    };
    size_t best = plan.blocks.size();
    uint64_t least_growth = wanted.block.bytes();
    for (size_t number = 0; number < plan.blocks.size(); ++number) {
      const ImageBlock& block = plan.blocks[number];
      const uint64_t grown = block.Covering(wanted.block).bytes();
      if (block.channel_bytes == wanted.block.channel_bytes && grown <= max_bytes &&
          grown - block.bytes() < least_growth && is_free(number))
        best = number, least_growth = grown - block.bytes();
    }
    if (best == plan.blocks.size()) plan.blocks.push_back(wanted.block), users.emplace_back();
    plan.blocks[best] = plan.blocks[best].Covering(wanted.block);
    users[best].emplace(wanted.last_step, wanted.first_step);
    plan.places[i] = static_cast<int>(best);
    plan.unshared_bytes += wanted.block.bytes();
    plan.planned_bytes += least_growth;
  }
  return plan;
}

}  // namespace inferry
