#include "engine/ops/conv.h"

#include <algorithm>
#include <bit>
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

// Widest first. Each keeps its sums, one row of weights and the broadcast input in registers. NEON
// needs a register for each half of a quantized word of weights, and has room for fewer sums.
std::vector<Tile> TilesFor(const WideTarget& target) {
  if (target.is_neon) return {{5, 4}, {6, 3}, {8, 2}, {8, 1}};
  if (target.registers >= 32) return {{6, 4}, {8, 3}, {8, 2}, {8, 1}};
  return {{4, 3}, {6, 2}, {8, 1}};
}

// The widest tile among those that waste the fewest lanes on `channels`.
Tile ChooseTile(const WideTarget& target, int64_t channels) {
  const std::vector<Tile> tiles = TilesFor(target);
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

  bool quantized = false;
  int64_t per_word = 1;       // Weights in 32 bits.
  int64_t weight_offset = 0;  // What a weight that is packed as a byte falls short by.

  int64_t length() const { return window.y.size * window.x.size * depth; }
  int64_t words() const { return CeilDiv(length(), per_word); }
  bool is_pointwise() const { return window.y == WindowAxis{} && window.x == WindowAxis{}; }
};

// The size of quantized_conv.cl's stage: at least one tile, and one of few values, as it is a
// macro.
int64_t StageWords(const ConvProblem& problem, Tile tile) {
  constexpr uint64_t kUsual = 8192;
  return static_cast<int64_t>(
      std::max(kUsual, std::bit_ceil<uint64_t>(tile.rows * problem.words())));
}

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
    const int64_t length = problem_.length();
    const int64_t block_pixels = BlockPixels(pixels, panels, length);
    const int64_t blocks = CeilDiv(pixels, block_pixels) * panels;
    Step step = StartStep(node, blocks, block_pixels * tile_.vectors * length);
    step.arguments.insert(step.arguments.end(), {pixels, problem_.groups, problem_.depth,
                                                 problem_.group_channels, block_pixels});
    if (!problem_.is_pointwise()) {
      AppendGeometry(window, in, out, step);
    } else if (problem_.quantized) {
      AppendGeometry(window, {1, 1, pixels, 1}, {1, 1, pixels, 1}, step);
    }
    if (problem_.quantized) step.arguments.emplace_back(problem_.weight_offset);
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
    const int64_t most_tiles = problem_.quantized
                                   ? StageWords(problem_, tile_) / problem_.words() / tile_.rows
                                   : budget / pixel_bytes / tile_.rows;
    int64_t blocks = CeilDiv(tiles, std::clamp<int64_t>(most_tiles, 1, 64));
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
  const ElementType output = graph.values[node.outputs[0]].type();
  problem.quantized = output.is_quantized();
  if (problem.quantized) {
    const ElementType type = graph.values[node.inputs[kWeightsInput]].type();
    const std::vector<int64_t>& zero_points = type.quantization.zero_points;
    const bool has_one_zero_point = std::ranges::min(zero_points) == std::ranges::max(zero_points);
    problem.per_word = target.has_vnni && has_one_zero_point ? 4 : 2;
    if (problem.per_word == 4) problem.weight_offset = 128 - UnsignedZeroPoint(type);
  }
  ASSIGN_OR_RETURN(const PooledConstant packed,
                   PackWeights(program, graph, node,
                               {.groups = problem.groups,
                                .panel_channels = tile.vectors * target.lanes,
                                .trailing_zeros =
                                    problem.is_pointwise() || problem.quantized ? 0 : problem.depth,
                                .per_word = problem.per_word}));
  Macros macros = {{"ROWS", absl::StrCat(tile.rows)}, {"VECS", absl::StrCat(tile.vectors)}};
  if (problem.quantized) {
    macros["TYPE_0"] = TypeMacros(graph, node)["TYPE_0"];
    macros["PER_WORD"] = absl::StrCat(problem.per_word);
    macros["STAGE_WORDS"] = absl::StrCat(StageWords(problem, tile));
    problem.epilogue.clamp = StepsFromZero(problem.epilogue.clamp, output);
  } else {
    macros["POINTWISE"] = problem.is_pointwise() ? "1" : "0";
    macros["FUNCTION"] = problem.epilogue.function->real_opencl;
    macros["NUMBERS"] = "Reals";
  }
  const int variant = program.AddVariant(problem.quantized ? "quantized_conv" : "conv", macros);
  return std::make_unique<ConvKernel>(variant, packed, problem, target, tile);
}

}  // namespace inferry
