#include "engine/ops/elementwise.h"

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/core/status_macros.h"
#include "engine/kernels/registry.h"

namespace inferry {
namespace {

class ElementwiseKernel final : public Kernel {
 public:
  ElementwiseKernel(cl_kernel kernel, const WideTarget& target)
      : kernel_(kernel), target_(target) {}

  std::vector<Launch> Plan(const Node& node, const MemoryPlan& plan) const override {
    const ValueId a = node.inputs.front();
    const ValueId b = node.inputs.back();
    const Shape& shape = plan.shapes[node.outputs[0]];
    const Shape a_broadcast = BroadcastStrides(plan.shapes[a], shape);
    const Shape b_broadcast = BroadcastStrides(plan.shapes[b], shape);

    // Axes that both inputs walk as one are merged, for the longest runs.
    Shape sizes = {plan.items};
    Shape a_strides = {ItemStride(plan, a)};
    Shape b_strides = {ItemStride(plan, b)};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) continue;
      if (a_strides.back() != a_broadcast[axis] * shape[axis] ||
          b_strides.back() != b_broadcast[axis] * shape[axis]) {
        sizes.push_back(1);
        a_strides.push_back(0);
        b_strides.push_back(0);
      }
      sizes.back() *= shape[axis];
      a_strides.back() = a_broadcast[axis];
      b_strides.back() = b_broadcast[axis];
    }

    const int64_t elements = ElementCount(sizes);
    const int64_t per_work_item =
        target_.UnitsPerWorkItem(CeilDiv(elements, target_.lanes), 4) * target_.lanes;
    const Clamp& clamp = node.As<Elementwise>()->clamp;
    return {{kernel_,
             CeilDiv(elements, per_work_item),
             {TensorArgument{a}, TensorArgument{b}, TensorArgument{node.outputs[0]},
              PadLeft(sizes, 1), PadLeft(a_strides, 0), PadLeft(b_strides, 0), elements,
              per_work_item, clamp.low, clamp.high}}};
  }

 private:
  cl_kernel kernel_;
  WideTarget target_;
};

}  // namespace

KernelOr CreateElementwiseKernel(Device& device, const Graph& /*graph*/, const Node& node) {
  const auto* op = node.As<Elementwise>();
  if (op == nullptr) return nullptr;
  ASSIGN_OR_RETURN(cl_kernel kernel,
                   BuildKernel(device, "elementwise", {{"FUNCTION", op->function->opencl}}));
  return std::make_unique<ElementwiseKernel>(kernel, WideTarget(device.info()));
}

}  // namespace inferry
