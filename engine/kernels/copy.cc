#include <cstdint>
#include <memory>
#include <vector>

#include "engine/kernels/registry.h"
#include "engine/ops/concat.h"

namespace inferry {
namespace {

class ConcatKernel final : public Kernel {
 public:
  ConcatKernel(int variant, const WideTarget& target) : variant_(variant), target_(target) {}

  std::vector<Step> Plan(const Node& node, const MemoryPlan& plan) const override {
    const ValueId output = node.outputs[0];
    const int64_t rows =
        ElementCount(absl::MakeConstSpan(plan.shapes[output]).first(node.As<Concat>()->axis));
    const int64_t output_length = ElementCount(plan.shapes[output]) / rows;
    std::vector<Step> steps;
    int64_t start = 0;
    for (const ValueId input : node.inputs) {
      const int64_t length = ElementCount(plan.shapes[input]) / rows;
      const int64_t elements = plan.items * rows * length;
      steps.push_back(
          {variant_,
           CeilDiv(elements, target_.lanes),
           4,
           {TensorArgument{input}, TensorArgument{output}, PadLeft({plan.items, rows, length}, 1),
            PadLeft({ItemStride(plan, input), length, 1}, 0),
            PadLeft({ItemStride(plan, output), output_length, 1}, 0), start, elements}});
      start += length;
    }
    return steps;
  }

 private:
  int variant_;
  WideTarget target_;
};

}  // namespace

KernelOr CreateConcatKernel(ProgramBuilder& program, const Graph& /*graph*/, const Node& node) {
  if (node.As<Concat>() == nullptr) return nullptr;
  const int variant = program.AddVariant("copy");
  return std::make_unique<ConcatKernel>(variant, program.target());
}

}  // namespace inferry
