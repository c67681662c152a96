#ifndef INFERRY_ENGINE_KERNELS_WEIGHTED_H_
#define INFERRY_ENGINE_KERNELS_WEIGHTED_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/kernels/kernel.h"
#include "engine/ops/conv.h"

namespace inferry {

// What the convolution kernels share: packed weights and the epilogue's arguments.
class WeightedKernel : public Kernel {
 public:
  bool HasPacked(size_t input) const final { return input == kWeightsInput || input == kBiasInput; }

 protected:
  WeightedKernel(cl_kernel kernel, Buffer weights, Clamp clamp)
      : kernel_(kernel), weights_(std::move(weights)), clamp_(clamp) {}

  // A launch with the arguments input, residual, output, weights, has_residual, low and high.
  Launch StartLaunch(const Node& node, int64_t work_items) const;

 private:
  cl_kernel kernel_;
  Buffer weights_;
  Clamp clamp_;
};

// Uploads a node's weights [O,...] in panels of `panel_channels` output channels. A panel is the
// bias, then each weight, for all of its channels; every group of channels starts a new panel and
// is filled up with zeros. `trailing_zeros` floats follow the last panel.
absl::StatusOr<Buffer> PackWeights(Device& device, const Graph& graph, const Node& node,
                                   int64_t groups, int64_t panel_channels, int64_t trailing_zeros);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_WEIGHTED_H_
