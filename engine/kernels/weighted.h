#ifndef INFERRY_ENGINE_KERNELS_WEIGHTED_H_
#define INFERRY_ENGINE_KERNELS_WEIGHTED_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/kernels/kernel.h"
#include "engine/kernels/program_builder.h"
#include "engine/ops/conv.h"

namespace inferry {

// What the convolution kernels share: packed weights and the arguments of a Layer.
class WeightedKernel : public Kernel {
 public:
  bool HasPacked(size_t input) const final { return input == kWeightsInput || input == kBiasInput; }

  struct Parts {
    int variant;
    PooledConstant weights;
    Clamp clamp;  // If quantized, in levels from the output's zero point.
    int64_t groups;
  };

 protected:
  explicit WeightedKernel(const Parts& parts) : parts_(parts) {}

  const PooledConstant& weights() const { return parts_.weights; }

  // A step whose arguments start with a Layer.
  Step StartStep(const Node& node, const MemoryPlan& plan, int64_t units, int64_t unit_cost) const;

 private:
  Parts parts_;
};

// A DynamicLayer's Conv or Dense as a node of its own, or else the node itself.
Node LayerOf(const Node& node);

// A graph of only this layer, with FP32 weights, for a backend that has no kernel for its own.
Graph WithFloatWeights(const Graph& graph, const Node& layer);

// 0 if there is no residual. It may be kDynamic.
inline int64_t ResidualChannels(const Graph& graph, const Node& node) {
  return node.inputs.size() > kResidualInput
             ? graph.values[node.inputs[kResidualInput]].shape.back()
             : 0;
}

// The node's clamp as a Layer has it.
Clamp LayerClamp(const Graph& graph, const Node& node);

// The requantization factors from sums to output levels: one per channel, or one for all.
std::vector<FixedPoint> OutputFactors(const Graph& graph, const Node& node);

// Transforms one output channel's FP32 weights.
using WeightsTransform = std::function<void(const float* from, float* to)>;

absl::Status CheckPackable(const Graph& graph, const Node& node);
absl::Status CheckPackedSize(int64_t elements);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_WEIGHTED_H_
