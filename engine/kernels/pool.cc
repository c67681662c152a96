#include "engine/ops/pool.h"

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/core/status_macros.h"
#include "engine/kernels/registry.h"

namespace inferry {
namespace {

class PoolKernel final : public Kernel {
 public:
  PoolKernel(cl_kernel kernel, const WideTarget& target) : kernel_(kernel), target_(target) {}

  std::vector<Launch> Plan(const Node& node, const MemoryPlan& plan) const override {
    const Pool& pool = *node.As<Pool>();
    const auto& [y, x, padding] = pool.window;
    const Shape& in = plan.shapes[node.inputs[0]];
    const Shape& out = plan.shapes[node.outputs[0]];
    const int64_t pixels = plan.items * out[0] * out[1] * out[2];
    const int64_t per_work_item =
        target_.UnitsPerWorkItem(pixels, CeilDiv(out[3], target_.lanes) * y.size * x.size);
    return {{kernel_,
             CeilDiv(pixels, per_work_item),
             {TensorArgument{node.inputs[0]}, TensorArgument{node.outputs[0]}, pixels,
              per_work_item, in[1], in[2], out[1], out[2], out[3], y.size, x.size, y.stride,
              x.stride, y.PaddingBefore(in[1], out[1]), x.PaddingBefore(in[2], out[2]),
              pool.clamp.low, pool.clamp.high}}};
  }

 private:
  cl_kernel kernel_;
  WideTarget target_;
};

}  // namespace

KernelOr CreatePoolKernel(Device& device, const Graph& /*graph*/, const Node& node) {
  const auto* pool = node.As<Pool>();
  if (pool == nullptr) return nullptr;
  ASSIGN_OR_RETURN(
      cl_kernel kernel,
      BuildKernel(device, "pool", {{"IS_MAX", pool->kind == Pool::Kind::kMax ? "1" : "0"}}));
  return std::make_unique<PoolKernel>(kernel, WideTarget(device.info()));
}

}  // namespace inferry
