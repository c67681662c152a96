#include "engine/kernels/winograd.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "engine/base/status_macros.h"
#include "engine/kernels/cpu/packing.h"
#include "engine/kernels/cpu/tile.h"
#include "engine/kernels/registry.h"
#include "engine/ops/conv.h"

namespace inferry {
namespace {

constexpr int64_t kUsualSide = 40;  // Assumed for dynamic dimensions.

struct Method {
  int64_t side;  // Of a patch, or 0 to leave the layer to conv.cl.
  CpuTile tile;

  int64_t positions() const { return (side + 2) * (side + 2); }
};

// In vector operations. Larger patches multiply less, but have more weights to fetch.
double Cost(const CpuTarget& target, int64_t side, const Shape& out, int64_t depth) {
  constexpr double kFetchedWeight = 1.0;
  constexpr double kTransformedPosition = 5;
  const auto lanes = static_cast<double>(target.lanes);
  const auto channels = static_cast<double>(out[3]);
  const double pairs = static_cast<double>(depth) * channels;
  if (side == 0)
    return 9 * pairs * std::max(static_cast<double>(PixelsOf(out)) / lanes, kFetchedWeight);
  const Method method{side};
  const auto patches = static_cast<double>(RoundUp<int64_t>(PatchesOf(out, method.side), 4));
  const double products = pairs * patches / lanes;
  return static_cast<double>(method.positions()) *
         (std::max(products, kFetchedWeight * pairs) + kFetchedWeight * pairs / 2 +
          kTransformedPosition * patches * (static_cast<double>(depth) + channels) / lanes);
}

std::vector<Method> MethodsFor(const CpuTarget& target, Shape out, int64_t depth, int64_t groups) {
  const int64_t pairs = depth * out[3];
  out[3] /= groups;
  for (const int axis : {0, 1, 2}) {
    if (out[axis] == kDynamic) out[axis] = axis == 0 ? 1 : kUsualSide;
  }
  std::vector<Method> methods = {{0}};
  for (const int64_t side : {2, 4}) {
    Method method{side};
    method.tile = TilesFor(target, out[3], PatchesOf(out, method.side)).front();
    if (method.positions() * pairs <= kMostTransformedWeights) methods.push_back(method);
  }
  std::ranges::stable_sort(methods, {},
                           [&](Method method) { return Cost(target, method.side, out, depth); });
  return methods;
}

class WinogradKernel final : public WeightedKernel {
 public:
  WinogradKernel(int variant, PooledConstant weights, Clamp clamp, const CpuTarget& target,
                 Method method, int64_t groups)
      : WeightedKernel({variant, weights, clamp, groups}), target_(target), method_(method) {}

  std::vector<Step> Plan(const Node& node, const MemoryPlan& plan) const override {
    const Shape& in = plan.shapes[node.inputs[kDataInput]];
    const Shape& out = plan.shapes[node.outputs[0]];
    const CpuTile tile = method_.tile;
    const int64_t groups = node.As<Conv>()->groups;
    const int64_t depth = in[3] / groups;
    // An odd number of cache lines spreads a patch's positions over the cache's sets.
    const int64_t padded_depth = (CeilDiv<int64_t>(depth, 16) | 1) * 16;
    const int64_t patch_bytes =
        4 * (method_.positions() * (padded_depth + tile.vectors * target_.lanes) + 16);
    const int64_t patches = plan.items * PatchesOf(out, method_.side);
    const int64_t panels = groups * tile.PanelsFor(out[3] / groups, target_);
    const int64_t block =
        BlockPatches(patches, patch_bytes, 4 * method_.positions() * depth * out[3]);
    const int64_t blocks = CeilDiv(patches, block);
    Step step =
        StartStep(node, plan, blocks * panels, block * method_.positions() * depth * tile.vectors);
    // Cores that share a block would each transform it.
    if (blocks * groups >= 4 * target_.cores) step.grain = panels / groups;
    step.scratch_bytes = block * patch_bytes;
    step.arguments.insert(step.arguments.end(),
                          {patches, block, panels, int64_t{0}, depth, padded_depth});
    AppendGeometry(node.As<Conv>()->window, in, out, step);
    return {step};
  }

 private:
  // Each block reads all weights, so blocks are larger when fewer weights stay in the cache.
  int64_t BlockPatches(int64_t patches, int64_t patch_bytes, int64_t weight_bytes) const {
    const int64_t rows = method_.tile.rows;
    const int64_t cache = target_.cache_bytes;
    const int64_t budget = weight_bytes < cache / 2   ? cache / 4
                           : weight_bytes < 4 * cache ? cache * 5 / 8
                                                      : 2 * cache;
    const int64_t most_tiles = std::max<int64_t>(budget / patch_bytes / rows, 2);
    const int64_t tiles = CeilDiv(patches, rows);
    return CeilDiv(tiles, CeilDiv(tiles, most_tiles)) * rows;
  }

  CpuTarget target_;
  Method method_;
};

}  // namespace

KernelOr CreateWinogradKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  const CpuTarget& target = program.target();
  if (!target.chains_steps || !SuitsWinograd(graph, node)) return nullptr;
  const Value& weights = graph.values[node.inputs[kWeightsInput]];
  const int64_t groups = node.As<Conv>()->groups;
  const Method method = program.Choose(
      MethodsFor(target, graph.values[node.outputs[0]].shape, weights.shape[3], groups));
  if (method.side == 0) return nullptr;

  const int64_t depth = weights.shape[3];
  ASSIGN_OR_RETURN(const PooledConstant packed,
                   PackWeights(program, graph, node,
                               {.groups = groups,
                                .panel_vectors = method.tile.vectors,
                                .trailing_zeros = depth,
                                .transform = WinogradWeights(method.side, depth),
                                .transformed_length = method.positions() * depth}));
  Macros macros = EpilogueMacros(target, graph, node);
  AddTileMacros(target, method.tile, weights.shape[0] / groups, kDynamic, macros);
  AddWinogradMacros(method.side, macros);
  // A small image has few tiles to spread the fetching of the next weights over.
  macros["PREFETCHES"] = target.lanes == 16 ? "2" : "1";
  return std::make_unique<WinogradKernel>(program.AddVariant("winograd", macros), packed,
                                          LayerClamp(graph, node), target, method, groups);
}

}  // namespace inferry
