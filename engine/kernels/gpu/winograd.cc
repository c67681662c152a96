#include "engine/kernels/gpu/winograd.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <utility>
#include <vector>

#include "engine/base/status_macros.h"
#include "engine/kernels/gpu/packing.h"
#include "engine/kernels/gpu/product.h"
#include "engine/kernels/gpu/support.h"
#include "engine/kernels/winograd.h"

namespace inferry {
namespace {

constexpr int64_t kSide = 4;
constexpr int64_t kPoints = kSide + 2;
constexpr int64_t kPositions = kPoints * kPoints;
constexpr int64_t kTransformCost = 150;
constexpr size_t kMostScratchBytes = 32 << 20;

class GpuWinogradKernel final : public WeightedKernel {
 public:
  struct Variants {
    int inputs;
    int product;
    int outputs;
  };

  GpuWinogradKernel(Variants variants, PooledConstant weights, PooledConstant taps, Clamp clamp,
                    ProductPtr product, size_t scratch_bytes)
      : WeightedKernel({variants.inputs, weights, clamp, 1}),
        variants_(variants),
        taps_(taps),
        product_(std::move(product)),
        scratch_bytes_(scratch_bytes) {}

  std::vector<Step> Plan(const Node& node, const MemoryPlan& plan) const override {
    const Shape& in = plan.shapes[node.inputs[kDataInput]];
    const Shape& out = plan.shapes[node.outputs[0]];
    const int64_t patches = plan.items * PatchesOf(out, kSide);
    const int64_t channel_bytes = kPositions * sizeof(float);
    const int64_t block =
        std::clamp<int64_t>(scratch_bytes_ / (channel_bytes * (in[3] + out[3])), 1, patches);
    const size_t sums_start = RoundUp<size_t>(block * channel_bytes * in[3], kTensorAlignment);
    const size_t end =
        RoundUp<size_t>(sums_start + block * channel_bytes * out[3], kTensorAlignment);
    std::vector<Step> steps;
    for (int64_t first = 0; first < patches; first += block) {
      const int64_t count = std::min(block, patches - first);
      const auto transform = [&](int variant, int64_t lines, size_t start, int64_t channels) {
        Step step = StartStep(node, plan, count * lines * Slices(channels), kTransformCost);
        step.variant = variant;
        step.scratch_bytes = end;
        step.arguments.insert(step.arguments.end(), {ScratchArgument{start}, first, channels});
        AppendGeometry(node.As<Conv>()->window, in, out, step);
        step.arguments.insert(step.arguments.end(), {taps_, in[3]});
        return step;
      };
      steps.push_back(transform(variants_.inputs, kPoints, 0, in[3]));
      std::ranges::move(PlanProduct(count, out[3], sums_start, end), std::back_inserter(steps));
      steps.push_back(transform(variants_.outputs, kSide, sums_start, out[3]));
    }
    return steps;
  }

 private:
  std::vector<Step> PlanProduct(int64_t patches, int64_t channels, size_t sums_start,
                                size_t end) const {
    Step step = {
        .variant = variants_.product,
        .arguments = {ScratchArgument(), ScratchArgument(), ScratchArgument{sums_start}, weights(),
                      kPositions * channels, kPositions, int64_t{0}, int64_t{0}, 0.0F, 0.0F}};
    AppendGeometry({}, {1, 1, patches, 1}, {1, 1, patches, 1}, step);
    return product_->Plan(step, {patches, 1, product_->slices(), end});
  }

  Variants variants_;
  PooledConstant taps_;
  ProductPtr product_;
  size_t scratch_bytes_;
};

}  // namespace

WinogradFit FitOfGpuWinograd(const GpuTarget& target, const Graph& graph, const Node& node) {
  if (!SuitsWinograd(graph, node) || node.As<Conv>()->groups > 1) return WinogradFit::kNone;
  const Shape& weights = graph.values[node.inputs[kWeightsInput]].shape;
  if (kPositions * weights[0] * weights[3] > kMostTransformedWeights) return WinogradFit::kNone;
  const int64_t pixels = PixelsOf(graph.values[node.outputs[0]].shape);
  // Tensor cores multiply faster than the transforms can move their data.
  return !target.has_fast_tf32() && std::min(weights[0], weights[3]) >= 32 &&
                 (pixels == kDynamic || pixels >= 32 * kSide * kSide)
             ? WinogradFit::kGood
             : WinogradFit::kWorthTiming;
}

KernelOr CreateGpuWinogradKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  const GpuTarget& target = *program.gpu();
  const Shape& weights = graph.values[node.inputs[kWeightsInput]].shape;
  const int64_t channels = weights[0];
  const int64_t depth = weights[3];
  const ProductPtr product = ProductsFor(target, {kPositions, channels, depth, kDynamic,
                                                  OperandTypesOf(target, graph, node)})
                                 .front();
  SliceLayout layout = product->Layout(kPositions);
  layout.groups = 1;  // The product's groups are the taps.
  layout.transform = WinogradWeights(kSide, depth);
  ASSIGN_OR_RETURN(const PooledConstant packed, PackSlices(program, graph, node, layout));
  ASSIGN_OR_RETURN(const PooledConstant taps,
                   program.constants().Add(*graph.values[node.inputs[kWeightsInput]].data));

  Macros macros = LayerMacros(target, graph, node);
  AddSliceMacros(program, graph, node, {depth, channels, ResidualChannels(graph, node)}, macros);
  AddWinogradMacros(kSide, macros);
  Macros product_macros = {{"TYPE_0", "FP32"},    {"TYPE_1", "FP32"}, {"OUT_TYPE", "FP32"},
                           {"NUMBERS", "Floats"}, {"FUNCTION", "a"},  {"QUANTIZED", "0"},
                           {"IN_FP16", "0"},      {"POINTWISE", "1"}, {"PLANAR", "0"},
                           {"IS_BARE", "1"}};
  if (macros.contains("IS_ALIGNED")) product_macros["IS_ALIGNED"] = "1";
  const auto transform = [&](const char* is_output) {
    macros["IS_OUTPUT"] = is_output;
    return program.AddVariant("winograd", macros);
  };
  return std::make_unique<GpuWinogradKernel>(
      GpuWinogradKernel::Variants{transform("0"), product->AddVariant(program, product_macros),
                                  transform("1")},
      packed, taps, LayerClamp(graph, node), product,
      std::min(kMostScratchBytes, program.constants().max_buffer_bytes() / 2));
}

}  // namespace inferry
