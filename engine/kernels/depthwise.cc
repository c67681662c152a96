#include <cstdint>
#include <cstdlib>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/core/status_macros.h"
#include "engine/kernels/registry.h"
#include "engine/kernels/weighted.h"
#include "engine/ops/conv.h"

namespace inferry {
namespace {

int64_t Env(const char* n, int64_t d) {
  const char* v = getenv(n);
  return v ? atoi(v) : d;
}
// The kernel unrolls across the window's width. Wider ones go to the general convolution.
constexpr int64_t kWidestWindow = 11;
constexpr int64_t kWidestSpan = 80;
constexpr int64_t kLongestStride = 4;

class DepthwiseKernel final : public WeightedKernel {
 public:
  DepthwiseKernel(cl_kernel kernel, Buffer weights, const Conv& conv, const WideTarget& target)
      : WeightedKernel(kernel, std::move(weights), conv.epilogue.clamp), target_(target) {}

  std::vector<Launch> Plan(const Node& node, const MemoryPlan& plan) const override {
    const Shape& in = plan.shapes[node.inputs[kDataInput]];
    const Shape& out = plan.shapes[node.outputs[0]];
    const auto& [y, x, padding] = node.As<Conv>()->window;
    const int64_t rows = plan.items * out[0] * out[1];
    const int64_t per_work_item =
        target_.UnitsPerWorkItem(rows, out[2] * CeilDiv(out[3], target_.lanes) * y.size * x.size);
    Launch launch = StartLaunch(node, CeilDiv(rows, per_work_item));
    launch.arguments.insert(
        launch.arguments.end(),
        {rows, per_work_item, in[1], in[2], out[1], out[2], out[3], y.size, y.stride, y.dilation,
         y.PaddingBefore(in[1], out[1]), x.PaddingBefore(in[2], out[2])});
    return {launch};
  }

 private:
  WideTarget target_;
};

}  // namespace

KernelOr CreateDepthwiseKernel(Device& device, const Graph& graph, const Node& node) {
  const auto* conv = node.As<Conv>();
  if (conv == nullptr) return nullptr;
  const Shape& weights = graph.values[node.inputs[kWeightsInput]].shape;
  const WindowAxis& x = conv->window.x;
  if (weights[0] != conv->groups || weights[3] != 1 || x.size > kWidestWindow ||
      x.span() > kWidestSpan || x.stride > kLongestStride)
    return nullptr;

  const WideTarget target(device.info());
  ASSIGN_OR_RETURN(Buffer packed, PackWeights(device, graph, node, 1, target.lanes, 0));
  ASSIGN_OR_RETURN(
      cl_kernel kernel,
      BuildKernel(device, "depthwise",
                  {{"COLUMNS", absl::StrCat(x.stride == 1 ? Env("DC", 8) : Env("DC2", 4))},
                   {"SIZE_X", absl::StrCat(x.size)},
                   {"STRIDE_X", absl::StrCat(x.stride)},
                   {"DILATION_X", absl::StrCat(x.dilation)},
                   {"FUNCTION", conv->epilogue.function->opencl}}));
  return std::make_unique<DepthwiseKernel>(kernel, std::move(packed), *conv, target);
}

}  // namespace inferry
