#include "engine/ops/softmax.h"

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/kernels/registry.h"

namespace inferry {
namespace {

class SoftmaxKernel final : public Kernel {
 public:
  SoftmaxKernel(int variant, const WideTarget& target) : variant_(variant), target_(target) {}

  std::vector<Step> Plan(const Node& node, const MemoryPlan& plan) const override {
    const Shape& shape = plan.shapes[node.inputs[0]];
    const int64_t rows = plan.items * ElementCount(shape) / shape.back();
    return {{variant_,
             rows,
             40 * CeilDiv(shape.back(), target_.lanes),
             {TensorArgument{node.inputs[0]}, TensorArgument{node.outputs[0]}, shape.back(),
              node.As<Softmax>()->beta}}};
  }

 private:
  int variant_;
  WideTarget target_;
};

}  // namespace

KernelOr CreateSoftmaxKernel(ProgramBuilder& program, const Graph& /*graph*/, const Node& node) {
  if (node.As<Softmax>() == nullptr) return nullptr;
  const int variant = program.AddVariant("softmax");
  return std::make_unique<SoftmaxKernel>(variant, program.target());
}

}  // namespace inferry
