#ifndef INFERRY_ENGINE_KERNELS_WEIGHTED_H_
#define INFERRY_ENGINE_KERNELS_WEIGHTED_H_

#include <cstddef>
#include <cstdint>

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
  // For a quantized node, `clamp` is in steps from the output's zero point.
  WeightedKernel(int variant, PooledConstant weights, Clamp clamp)
      : variant_(variant), weights_(weights), clamp_(clamp) {}

  // A step with the arguments input, residual, output, weights, has_residual, low and high.
  Step StartStep(const Node& node, int64_t units, int64_t unit_cost) const;

 private:
  int variant_;
  PooledConstant weights_;
  Clamp clamp_;
};

// An 8-bit type's zero point once its values have been moved to 0..255.
inline int64_t UnsignedZeroPoint(const ElementType& type) {
  return type.zero_point() + (type.dtype == DType::kInt8 ? 128 : 0);
}

struct PackingOptions {
  int64_t groups = 1;
  int64_t panel_channels = 1;
  int64_t trailing_zeros = 0;
  // Quantized weights in a word. One or two have 16 bits and are less their zero point. Four are
  // signed bytes for unsigned inputs; the bias then makes up for the input's zero point.
  int64_t per_word = 1;
};

// Packs a node's weights [O,...] in panels of output channels, as 32-bit words. A panel is the
// bias, for a quantized node the FixedPoint from sums to output steps, then each weight, for all of
// its channels. Every group of channels starts a new panel, and is filled up with zeros.
absl::StatusOr<PooledConstant> PackWeights(ProgramBuilder& program, const Graph& graph,
                                           const Node& node, const PackingOptions& options);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_WEIGHTED_H_
