#include <cstdint>
#include <memory>
#include <vector>

#include "engine/core/status_macros.h"
#include "engine/kernels/registry.h"
#include "engine/ops/concat.h"

namespace inferry {
namespace {

class ConcatKernel final : public Kernel {
 public:
  ConcatKernel(cl_kernel kernel, const WideTarget& target) : kernel_(kernel), target_(target) {}

  std::vector<Launch> Plan(const Node& node, const MemoryPlan& plan) const override {
    const ValueId output = node.outputs[0];
    const int64_t rows =
        ElementCount(absl::MakeConstSpan(plan.shapes[output]).first(node.As<Concat>()->axis));
    const int64_t output_length = ElementCount(plan.shapes[output]) / rows;
    std::vector<Launch> launches;
    int64_t start = 0;
    for (const ValueId input : node.inputs) {
      const int64_t length = ElementCount(plan.shapes[input]) / rows;
      const int64_t elements = plan.items * rows * length;
      const int64_t per_work_item =
          target_.UnitsPerWorkItem(CeilDiv(elements, target_.lanes), 2) * target_.lanes;
      launches.push_back(
          {kernel_,
           CeilDiv(elements, per_work_item),
           {TensorArgument{input}, TensorArgument{output}, PadLeft({plan.items, rows, length}, 1),
            PadLeft({ItemStride(plan, input), length, 1}, 0),
            PadLeft({ItemStride(plan, output), output_length, 1}, 0), start, elements,
            per_work_item}});
      start += length;
    }
    return launches;
  }

 private:
  cl_kernel kernel_;
  WideTarget target_;
};

}  // namespace

KernelOr CreateConcatKernel(Device& device, const Graph& /*graph*/, const Node& node) {
  if (node.As<Concat>() == nullptr) return nullptr;
  ASSIGN_OR_RETURN(cl_kernel kernel, BuildKernel(device, "copy", {}));
  return std::make_unique<ConcatKernel>(kernel, WideTarget(device.info()));
}

}  // namespace inferry
