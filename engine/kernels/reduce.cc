#include "engine/ops/reduce.h"

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/kernels/registry.h"

namespace inferry {
namespace {

struct Axes {
  Shape sizes;
  Shape strides;

  // Merges the axis into the one before it if the two are contiguous.
  void Append(int64_t size, int64_t stride) {
    if (sizes.empty() || strides.back() != size * stride) {
      sizes.push_back(1);
      strides.push_back(0);
    }
    sizes.back() *= size;
    strides.back() = stride;
  }
};

class ReduceKernel final : public Kernel {
 public:
  ReduceKernel(int variant, const WideTarget& target) : variant_(variant), target_(target) {}

  std::vector<Step> Plan(const Node& node, const MemoryPlan& plan) const override {
    const Shape& shape = plan.shapes[node.inputs[0]];
    Axes kept;
    Axes reduced;
    int64_t stride = ElementCount(shape);
    kept.Append(plan.items, stride);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      stride /= shape[axis];
      if (shape[axis] > 1)
        (node.As<Reduce>()->axes[axis] ? reduced : kept).Append(shape[axis], stride);
    }
    const bool last_is_kept = reduced.strides.empty() || reduced.strides.back() != 1;
    const int64_t width = last_is_kept ? kept.sizes.back() : 1;
    const int64_t units = ElementCount(kept.sizes) / width * CeilDiv(width, target_.lanes);
    const int64_t count = ElementCount(reduced.sizes);
    return {{variant_,
             units,
             count,
             {TensorArgument{node.inputs[0]}, TensorArgument{node.outputs[0]},
              PadLeft(kept.sizes, 1), PadLeft(kept.strides, 0), PadLeft(reduced.sizes, 1),
              PadLeft(reduced.strides, 0), count, int64_t{last_is_kept ? 1 : 0}}}};
  }

 private:
  int variant_;
  WideTarget target_;
};

}  // namespace

KernelOr CreateReduceKernel(ProgramBuilder& program, const Graph& /*graph*/, const Node& node) {
  if (node.As<Reduce>() == nullptr) return nullptr;
  const int variant = program.AddVariant("reduce");
  return std::make_unique<ReduceKernel>(variant, program.target());
}

}  // namespace inferry
