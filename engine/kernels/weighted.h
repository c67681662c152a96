#ifndef INFERRY_ENGINE_KERNELS_WEIGHTED_H_
#define INFERRY_ENGINE_KERNELS_WEIGHTED_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/kernels/kernel.h"
#include "engine/kernels/program_builder.h"
#include "engine/ops/conv.h"

namespace inferry {

// What the convolution kernels share: packed weights and the epilogue's arguments.
class WeightedKernel : public Kernel {
 public:
  bool HasPacked(size_t input) const final { return input == kWeightsInput || input == kBiasInput; }

 protected:
  WeightedKernel(int variant, PooledConstant weights, Clamp clamp)
      : variant_(variant), weights_(weights), clamp_(clamp) {}

  // A step with the arguments input, residual, output, weights, has_residual, low and high.
  Step StartStep(const Node& node, int64_t units, int64_t unit_cost) const;

 private:
  int variant_;
  PooledConstant weights_;
  Clamp clamp_;
};

// Packs a node's weights [O,...] in panels of `panel_channels` output channels. A panel is the
// bias, then each weight, for all of its channels; every group of channels starts a new panel and
// is filled up with zeros. `trailing_zeros` floats follow the last panel.
absl::StatusOr<PooledConstant> PackWeights(ProgramBuilder& program, const Graph& graph,
                                           const Node& node, int64_t groups, int64_t panel_channels,
                                           int64_t trailing_zeros);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_WEIGHTED_H_
