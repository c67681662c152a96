#include "engine/ops/pool.h"

#include <cstdint>
#include <memory>
#include <vector>

#include "engine/kernels/registry.h"

namespace inferry {
namespace {

class PoolKernel final : public Kernel {
 public:
  PoolKernel(int variant, const WideTarget& target) : variant_(variant), target_(target) {}

  std::vector<Step> Plan(const Node& node, const MemoryPlan& plan) const override {
    const Pool& pool = *node.As<Pool>();
    const Shape& out = plan.shapes[node.outputs[0]];
    Step step{variant_,
              plan.items * out[0] * out[1] * out[2],
              CeilDiv(out[3], target_.lanes) * pool.window.y.size * pool.window.x.size,
              {TensorArgument{node.inputs[0]}, TensorArgument{node.outputs[0]}}};
    AppendGeometry(pool.window, plan.shapes[node.inputs[0]], out, step);
    step.arguments.insert(step.arguments.end(), {out[3], pool.clamp.low, pool.clamp.high});
    return {step};
  }

 private:
  int variant_;
  WideTarget target_;
};

}  // namespace

KernelOr CreatePoolKernel(ProgramBuilder& program, const Graph& /*graph*/, const Node& node) {
  const auto* pool = node.As<Pool>();
  if (pool == nullptr) return nullptr;
  const int variant =
      program.AddVariant("pool", {{"IS_MAX", pool->kind == Pool::Kind::kMax ? "1" : "0"}});
  return std::make_unique<PoolKernel>(variant, program.target());
}

}  // namespace inferry
