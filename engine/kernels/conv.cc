#include "engine/ops/conv.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/core/status_macros.h"
#include "engine/kernels/registry.h"
#include "engine/kernels/weighted.h"

namespace inferry {
namespace {

struct Tile {
  int64_t rows;
  int64_t vectors;
};

// The widest tile among those that waste the fewest lanes on `channels`. Each keeps its sums, one
// row of weights and the broadcast input in registers.
Tile ChooseTile(const WideTarget& target, int64_t channels) {
  const std::vector<Tile> tiles = target.registers >= 32
                                      ? std::vector<Tile>{{6, 4}, {8, 3}, {8, 2}, {8, 1}}
                                      : std::vector<Tile>{{4, 3}, {6, 2}, {8, 1}};
  const int64_t vectors = CeilDiv(channels, target.lanes);
  const auto cost = [&](const Tile& tile) {
    // Narrow tiles load more for each multiplication.
    const int64_t percent = tile.vectors == 1 ? 150 : tile.vectors == 2 ? 108 : 100;
    return RoundUp(vectors, tile.vectors) * percent;
  };
  return *std::ranges::min_element(tiles, {}, cost);
}

struct ConvProblem {
  Window window;
  int64_t groups = 1;
  int64_t depth = 0;  // Input channels in a group.
  int64_t group_channels = 0;
  Epilogue epilogue;

  bool is_pointwise() const { return window.y == WindowAxis{} && window.x == WindowAxis{}; }
};

class ConvKernel final : public WeightedKernel {
 public:
  ConvKernel(int variant, PooledConstant weights, const ConvProblem& problem,
             const WideTarget& target, Tile tile)
      : WeightedKernel(variant, weights, problem.epilogue.clamp),
        problem_(problem),
        target_(target),
        tile_(tile) {}

  std::vector<Step> Plan(const Node& node, const MemoryPlan& plan) const override {
    const Shape& in = plan.shapes[node.inputs[kDataInput]];
    const Shape& out = plan.shapes[node.outputs[0]];
    const Window& window = problem_.window;
    const int64_t pixels = plan.items * ElementCount(out) / out.back();
    const int64_t panels =
        problem_.groups * CeilDiv(problem_.group_channels, tile_.vectors * target_.lanes);
    const int64_t length = window.y.size * window.x.size * problem_.depth;
    const int64_t block_pixels = BlockPixels(pixels, panels, length);
    const int64_t blocks = CeilDiv(pixels, block_pixels) * panels;
    Step step = StartStep(node, blocks, block_pixels * tile_.vectors * length);
    step.arguments.insert(step.arguments.end(), {pixels, problem_.groups, problem_.depth,
                                                 problem_.group_channels, block_pixels});
    if (!problem_.is_pointwise()) AppendGeometry(window, in, out, step);
    return {step};
  }

 private:
  // All weights pass by once for each block of pixels. Few weights cost nothing to read again, so
  // the pixels can stay in the first-level cache; many weights call for blocks that fill the
  // second.
  int64_t BlockPixels(int64_t pixels, int64_t panels, int64_t length) const {
    const int64_t weight_bytes = panels * tile_.vectors * target_.lanes * length * 4;
    const int64_t budget = std::clamp<int64_t>(weight_bytes, 16 << 10, 256 << 10);
    const int64_t pixel_bytes = problem_.groups * problem_.depth * 4;
    const int64_t tiles = CeilDiv(pixels, tile_.rows);
    int64_t blocks = CeilDiv(tiles, std::clamp<int64_t>(budget / pixel_bytes / tile_.rows, 1, 64));
    if (target_.cores > 1) blocks = std::max(blocks, CeilDiv(8 * target_.cores, panels));
    return CeilDiv(tiles, blocks) * tile_.rows;
  }

  ConvProblem problem_;
  WideTarget target_;
  Tile tile_;
};

}  // namespace

KernelOr CreateConvKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  ConvProblem problem;
  if (const auto* conv = node.As<Conv>()) {
    problem = {.window = conv->window, .groups = conv->groups, .epilogue = conv->epilogue};
  } else if (const auto* dense = node.As<Dense>()) {
    problem.epilogue = dense->epilogue;
  } else {
    return nullptr;
  }
  const Shape& weights = graph.values[node.inputs[kWeightsInput]].shape;
  problem.depth = weights.back();
  problem.group_channels = weights[0] / problem.groups;

  const WideTarget& target = program.target();
  const Tile tile = ChooseTile(target, problem.group_channels);
  ASSIGN_OR_RETURN(const PooledConstant packed,
                   PackWeights(program, graph, node, problem.groups, tile.vectors * target.lanes,
                               problem.is_pointwise() ? 0 : problem.depth));
  const int variant = program.AddVariant("conv", {{"ROWS", absl::StrCat(tile.rows)},
                                                  {"VECS", absl::StrCat(tile.vectors)},
                                                  {"POINTWISE", problem.is_pointwise() ? "1" : "0"},
                                                  {"FUNCTION", problem.epilogue.function->opencl}});
  return std::make_unique<ConvKernel>(variant, packed, problem, target, tile);
}

}  // namespace inferry
