#include "engine/kernels/cpu/staged_product.h"

#include <algorithm>

#include "engine/kernels/cpu/packing.h"

namespace inferry {
namespace {

// As in staged.cl.
constexpr int64_t kMostTiles = 64;
constexpr int64_t kRowHeaderBytes = 16;

// A core with fewer rows than this waits for the weights.
constexpr int64_t kFewestRows = 48;

}  // namespace

std::vector<Step> StagedProduct::Plan(const Node& node, const MemoryPlan& plan) const {
  const Node layer = LayerOf(node);
  const Shape& weights = plan.shapes[layer.inputs[kWeightsInput]];
  const Shape& out = plan.shapes[node.outputs[0]];
  const CpuTile tile = stage_.tile;
  const int64_t pixels = plan.items * PixelsOf(out);
  const int64_t panels = groups_ * tile.PanelsFor(out.back() / groups_, target_);
  const int64_t block_pixels = BlockPixels(pixels, panels);
  Step step = StartStep(layer, plan, CeilDiv(pixels, block_pixels) * panels,
                        block_pixels * tile.vectors * stage_.row_cost);
  step.arguments.insert(step.arguments.end(),
                        {pixels, block_pixels, panels, int64_t{0}, weights.back()});
  const Conv* conv = layer.As<Conv>();
  if (conv == nullptr || conv->window.is_pointwise()) {
    AppendGeometry({}, {1, 1, pixels, 1}, {1, 1, pixels, 1}, step);
  } else {
    AppendGeometry(conv->window, plan.shapes[layer.inputs[kDataInput]], out, step);
  }
  for (const ValueId id : {node.inputs.end()[-2], node.inputs.back()})
    step.arguments.push_back(stage_.factors ? Argument(*stage_.factors) : TensorArgument{id});
  // After the stage, inner_product.cl has a tile of sums for each row, and one row's window.
  step.scratch_bytes = kMostTiles * tile.rows * kRowHeaderBytes +
                       (block_pixels + 1) * stage_.row_bytes +
                       (block_pixels * tile.vectors + 1) * target_.lanes * sizeof(float);
  return {step};
}

// Each block reads all the weights, so blocks are as large as the cache allows. If each core gets
// whole blocks, it stages only its own rows, and finds them in its cache. Fewer rows would not hide
// the reading of the weights, and the cores then share the panels instead.
int64_t StagedProduct::BlockPixels(int64_t pixels, int64_t panels) const {
  const CpuTile tile = stage_.tile;
  const int64_t budget =
      target_.chains_steps ? target_.cache_bytes / 2 : StageWords(stage_.row_bytes / 4, tile) * 4;
  const int64_t tiles = CeilDiv(pixels, tile.rows);
  const int64_t least_tiles = target_.chains_steps ? 4 : 1;
  int64_t blocks =
      CeilDiv(tiles, std::clamp(budget / stage_.row_bytes / tile.rows, least_tiles, kMostTiles));
  if (pixels >= kFewestRows * target_.cores || panels < target_.cores)
    blocks = RoundUp(blocks, target_.cores);
  return CeilDiv(tiles, blocks) * tile.rows;
}

Macros StagedMacros(const CpuTarget& target, const Graph& graph, const Node& layer, CpuTile tile) {
  const Conv* conv = layer.As<Conv>();
  const int64_t groups = conv != nullptr ? conv->groups : 1;
  const Shape& output = graph.values[layer.outputs[0]].shape;
  Macros macros = EpilogueMacros(target, graph, layer, groups);
  AddTileMacros(target, tile, output.back() / groups, PixelsOf(output), macros);
  macros["POINTWISE"] = conv == nullptr || conv->window.is_pointwise() ? "1" : "0";
  return macros;
}

}  // namespace inferry
