#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/kernels/cpu/packing.h"
#include "engine/kernels/cpu/tile.h"
#include "engine/kernels/registry.h"
#include "engine/ops/conv.h"

namespace inferry {
namespace {

constexpr int64_t kUsualStageFloats = 2560;

// The layout of stem_conv.cl's staging buffer, which serves a stretch of an output row.
struct StageLayout {
  StageLayout(const Conv& conv, int64_t depth, CpuTile tile)
      : planes(conv.reads_planes ? depth : 1), line_channels(depth / planes) {
    const WindowAxis& x = conv.window.x;
    const int64_t lines = conv.window.y.size * planes;
    const int64_t most_pixels =
        (kUsualStageFloats / lines / line_channels - x.span()) / x.stride + 1;
    stretch = std::max<int64_t>(most_pixels / tile.rows, 1) * tile.rows;
    line_length = ((stretch - 1) * x.stride + x.span()) * line_channels;
    floats = std::max(kUsualStageFloats, lines * line_length);
    for (int64_t ky = 0; ky < conv.window.y.size; ++ky) {
      for (int64_t i = 0; i < x.size * depth; ++i) {
        const int64_t channel = i % depth;
        offsets.push_back(static_cast<int32_t>((ky * planes + channel % planes) * line_length +
                                               i / depth * x.dilation * line_channels +
                                               channel % line_channels));
      }
    }
  }

  int64_t planes;
  int64_t line_channels;
  int64_t stretch;
  int64_t line_length;
  int64_t floats;
  Words offsets;
};

class StemConvKernel final : public WeightedKernel {
 public:
  StemConvKernel(int variant, PooledConstant weights, Clamp clamp, StageLayout layout,
                 const CpuTarget& target, CpuTile tile)
      : WeightedKernel({variant, weights, clamp, 1}),
        layout_(std::move(layout)),
        target_(target),
        tile_(tile) {}

  std::vector<Step> Plan(const Node& node, const MemoryPlan& plan) const override {
    const Conv& conv = *node.As<Conv>();
    const Shape in = conv.ChannelsLast(plan.shapes[node.inputs[kDataInput]]);
    const Shape& out = plan.shapes[node.outputs[0]];
    Step step = StartStep(node, plan, plan.items * out[0] * out[1],
                          out[2] * CeilDiv(out[3], target_.lanes) * std::ssize(layout_.offsets));
    step.goes_by_rows = true;
    step.reach = conv.reads_planes ? AllRows : ReachOf(conv.window, in);
    step.arguments.insert(step.arguments.end(),
                          {tile_.PanelsFor(out[3], target_), layout_.planes, layout_.line_channels,
                           layout_.stretch, layout_.line_length});
    AppendGeometry(conv.window, in, out, step);
    step.arguments.emplace_back(layout_.offsets);
    return {step};
  }

 private:
  StageLayout layout_;
  CpuTarget target_;
  CpuTile tile_;
};

}  // namespace

KernelOr CreateStemConvKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  const auto* conv = node.As<Conv>();
  if (conv == nullptr) return nullptr;
  const Value& weights = graph.values[node.inputs[kWeightsInput]];
  if (!conv->SuitsStemConv(weights.shape) || weights.dtype != DType::kFloat32 ||
      Rank(graph.values[node.outputs[0]].shape) != 4)
    return nullptr;

  const CpuTarget& target = program.target();
  const CpuTile tile = program.Choose(TilesFor(target, weights.shape[0], kDynamic));
  ASSIGN_OR_RETURN(const PooledConstant packed,
                   PackWeights(program, graph, node, {.panel_vectors = tile.vectors}));
  const StageLayout layout(*conv, weights.shape.back(), tile);
  Macros macros = EpilogueMacros(target, graph, node);
  AddTileMacros(target, tile, weights.shape[0], kDynamic, macros);
  macros["PIXEL_STEP"] = absl::StrCat(conv->window.x.stride * layout.line_channels);
  macros["STAGE_FLOATS"] = absl::StrCat(layout.floats);
  macros["PREFETCHES"] = "0";
  return std::make_unique<StemConvKernel>(program.AddVariant("stem_conv", macros), packed,
                                          LayerClamp(graph, node), layout, target, tile);
}

}  // namespace inferry
