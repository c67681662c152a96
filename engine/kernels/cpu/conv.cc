#include "engine/ops/conv.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/kernels/cpu/packing.h"
#include "engine/kernels/cpu/tile.h"
#include "engine/kernels/registry.h"

namespace inferry {
namespace {

struct ConvProblem {
  Window window;
  int64_t groups = 1;
  int64_t depth = 0;  // Input channels in a group.
  int64_t group_channels = 0;

  bool quantized = false;
  bool has_blocks = false;    // An FP32 layer whose weights are quantized in blocks.
  int64_t per_word = 1;       // Weights per 32-bit word.
  int64_t weight_offset = 0;  // Packed byte weights are this much too small.

  int64_t length() const { return window.y.size * window.x.size * depth; }
  int64_t words() const { return CeilDiv(length(), per_word); }
  int64_t weight_bytes() const { return groups * group_channels * words() * 4; }
  // Whether the weights are too large to stay cached between blocks of pixels.
  bool has_many_weights(const CpuTarget& target) const {
    return weight_bytes() > target.cache_bytes / 4;
  }
};

class ConvKernel final : public WeightedKernel {
 public:
  ConvKernel(int variant, PooledConstant weights, Clamp clamp, const ConvProblem& problem,
             const CpuTarget& target, CpuTile tile)
      : WeightedKernel({variant, weights, clamp, problem.groups}),
        problem_(problem),
        target_(target),
        tile_(tile) {}

  std::vector<Step> Plan(const Node& node, const MemoryPlan& plan) const override {
    const Shape& in = plan.shapes[node.inputs[kDataInput]];
    const Shape& out = plan.shapes[node.outputs[0]];
    const int64_t pixels = plan.items * PixelsOf(out);
    const int64_t panels = problem_.groups * tile_.PanelsFor(problem_.group_channels, target_);
    const int64_t panel_cost =
        tile_.vectors * (problem_.words() * (problem_.quantized ? 2 : 1) + 4);
    const bool by_pixel = target_.chains_steps && !problem_.has_many_weights(target_) &&
                          pixels >= 4 * tile_.rows * target_.cores;
    const int64_t block_pixels = BlockPixels(pixels, panels, by_pixel);
    Step step = by_pixel ? StartStep(node, plan, pixels, panels * panel_cost)
                         : StartStep(node, plan, CeilDiv(pixels, block_pixels) * panels,
                                     block_pixels * panel_cost);
    if (by_pixel) {
      step.grain = 2 * tile_.rows;
      step.goes_by_rows = node.As<Conv>() != nullptr;
      if (step.goes_by_rows) step.reach = ReachOf(problem_.window, in);
    }
    step.arguments.insert(step.arguments.end(), {pixels, block_pixels, panels,
                                                 int64_t{by_pixel ? 1 : 0}, problem_.depth});
    if (problem_.window.is_pointwise()) {
      AppendGeometry(problem_.window, {1, 1, pixels, 1}, {1, 1, pixels, 1}, step);
    } else {
      AppendGeometry(problem_.window, in, out, step);
    }
    if (problem_.quantized) step.arguments.emplace_back(problem_.weight_offset);
    if (problem_.has_blocks)
      step.scratch_bytes = (problem_.depth + 8) * tile_.vectors * target_.lanes * sizeof(float);
    return {step};
  }

 private:
  // Each block of pixels reads all weights. Few weights are cheap to read again, so the pixels can
  // stay in L1; many weights call for blocks that fill L2.
  int64_t BlockPixels(int64_t pixels, int64_t panels, bool by_pixel) const {
    const int64_t budget = problem_.has_many_weights(target_) ? target_.cache_bytes / 2 : 12 << 10;
    const int64_t pixel_bytes = problem_.groups * problem_.depth * 4 / problem_.per_word + 1;
    int64_t most_tiles = std::clamp<int64_t>(budget / pixel_bytes / tile_.rows, 4, 64);
    if (problem_.quantized)
      most_tiles =
          std::min(most_tiles, StageWords(problem_.words(), tile_) / problem_.words() / tile_.rows);
    if (by_pixel) return most_tiles * tile_.rows;
    const int64_t tiles = CeilDiv(pixels, tile_.rows);
    int64_t blocks = CeilDiv(tiles, most_tiles);
    if (target_.cores > 1) blocks = std::max(blocks, CeilDiv(8 * target_.cores, panels));
    return CeilDiv(tiles, blocks) * tile_.rows;
  }

  ConvProblem problem_;
  CpuTarget target_;
  CpuTile tile_;
};

}  // namespace

KernelOr CreateConvKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  ConvProblem problem;
  if (const auto* conv = node.As<Conv>()) {
    problem = {.window = conv->window, .groups = conv->groups};
  } else if (node.As<Dense>() == nullptr) {
    return nullptr;
  }
  const Value& weights = graph.values[node.inputs[kWeightsInput]];
  problem.depth = weights.shape.back();
  problem.group_channels = weights.shape[0] / problem.groups;

  const CpuTarget& target = program.target();
  const Value& output = graph.values[node.outputs[0]];
  const int64_t pixels = PixelsOf(output.shape);
  problem.quantized = output.type().is_quantized();
  problem.has_blocks = weights.quantization.block_size > 0;
  // Only the host's cores have scratch memory for a dequantized panel.
  if (problem.has_blocks && !target.chains_steps) {
    const Graph floats = WithFloatWeights(graph, node);
    return CreateConvKernel(program, floats, floats.nodes[0]);
  }
  if (problem.quantized) {
    const std::vector<int64_t>& zero_points = weights.quantization.zero_points;
    const bool has_one_zero_point = std::ranges::min(zero_points) == std::ranges::max(zero_points);
    problem.per_word = target.has_byte_products && has_one_zero_point ? 4 : 2;
    if (problem.per_word == 4) problem.weight_offset = 128 - UnsignedZeroPoint(weights.type());
  }
  const CpuTile tile =
      program.Choose(TilesFor(target, problem.group_channels, pixels, problem.per_word));
  ASSIGN_OR_RETURN(
      const PooledConstant packed,
      PackWeights(
          program, graph, node,
          {.groups = problem.groups,
           .panel_vectors = tile.vectors,
           .trailing_zeros = problem.window.is_pointwise() || problem.quantized ? 0 : problem.depth,
           .per_word = problem.per_word}));
  Macros macros = EpilogueMacros(target, graph, node, problem.groups);
  AddTileMacros(target, tile, problem.group_channels, pixels, macros);
  if (problem.quantized) {
    macros["PER_WORD"] = absl::StrCat(problem.per_word);
    macros["STAGE_WORDS"] = absl::StrCat(StageWords(problem.words(), tile));
    macros["PREFETCHES"] = "0";
  } else {
    macros["POINTWISE"] = problem.window.is_pointwise() ? "1" : "0";
    // A model of dense layers has too many weights in all for any of them to stay cached.
    macros["PREFETCHES"] =
        problem.has_many_weights(target) || node.As<Dense>() != nullptr ? "1" : "0";
  }
  if (problem.has_blocks) {
    macros["BITS"] = absl::StrCat(BitsFor(*weights.data));
    macros["BLOCK_SIZE"] = absl::StrCat(weights.quantization.block_size);
  }
  const int variant = program.AddVariant(problem.quantized ? "quantized_conv" : "conv", macros);
  return std::make_unique<ConvKernel>(variant, packed, LayerClamp(graph, node), problem, target,
                                      tile);
}

}  // namespace inferry
