#include "engine/ops/softmax.h"

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/core/status_macros.h"
#include "engine/kernels/registry.h"

namespace inferry {
namespace {

class SoftmaxKernel final : public Kernel {
 public:
  SoftmaxKernel(cl_kernel kernel, const WideTarget& target) : kernel_(kernel), target_(target) {}

  std::vector<Launch> Plan(const Node& node, const MemoryPlan& plan) const override {
    const Shape& shape = plan.shapes[node.inputs[0]];
    const int64_t rows = plan.items * ElementCount(shape) / shape.back();
    const int64_t per_work_item =
        target_.UnitsPerWorkItem(rows, 40 * CeilDiv(shape.back(), target_.lanes));
    return {{kernel_,
             CeilDiv(rows, per_work_item),
             {TensorArgument{node.inputs[0]}, TensorArgument{node.outputs[0]}, rows, per_work_item,
              shape.back(), node.As<Softmax>()->beta}}};
  }

 private:
  cl_kernel kernel_;
  WideTarget target_;
};

}  // namespace

KernelOr CreateSoftmaxKernel(Device& device, const Graph& /*graph*/, const Node& node) {
  if (node.As<Softmax>() == nullptr) return nullptr;
  ASSIGN_OR_RETURN(cl_kernel kernel, BuildKernel(device, "softmax", {}));
  return std::make_unique<SoftmaxKernel>(kernel, WideTarget(device.info()));
}

}  // namespace inferry
