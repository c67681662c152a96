#include "engine/ops/elementwise.h"

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/kernels/registry.h"

namespace inferry {
namespace {

class ElementwiseKernel final : public Kernel {
 public:
  ElementwiseKernel(int variant, const WideTarget& target) : variant_(variant), target_(target) {}

  std::vector<Step> Plan(const Node& node, const MemoryPlan& plan) const override {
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
    const Clamp& clamp = node.As<Elementwise>()->clamp;
    return {
        {variant_,
         CeilDiv(elements, target_.lanes),
         8,
         {TensorArgument{a}, TensorArgument{b}, TensorArgument{node.outputs[0]}, PadLeft(sizes, 1),
          PadLeft(a_strides, 0), PadLeft(b_strides, 0), elements, clamp.low, clamp.high}}};
  }

 private:
  int variant_;
  WideTarget target_;
};

}  // namespace

KernelOr CreateElementwiseKernel(ProgramBuilder& program, const Graph& /*graph*/,
                                 const Node& node) {
  const auto* op = node.As<Elementwise>();
  if (op == nullptr) return nullptr;
  const int variant = program.AddVariant("elementwise", {{"FUNCTION", op->function->opencl}});
  return std::make_unique<ElementwiseKernel>(variant, program.target());
}

}  // namespace inferry
