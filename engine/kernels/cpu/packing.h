#ifndef INFERRY_ENGINE_KERNELS_CPU_PACKING_H_
#define INFERRY_ENGINE_KERNELS_CPU_PACKING_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "engine/kernels/weighted.h"

namespace inferry {

// What epilogue.cl or quantized_epilogue.cl needs.
Macros EpilogueMacros(const CpuTarget& target, const Graph& graph, const Node& node,
                      int64_t groups = 1);

// An 8-bit type's zero point once its values have been moved to 0..255.
inline int64_t UnsignedZeroPoint(const ElementType& type) {
  return type.zero_point() + (type.dtype == DType::kInt8 ? 128 : 0);
}

struct PackingOptions {
  int64_t groups = 1;
  int64_t panel_vectors = 1;
  int64_t trailing_zeros = 0;
  // Quantized weights in a word. One or two have 16 bits and are less their zero point. Four are
  // signed bytes; the bias then makes up for the zero point of the bytes that they multiply.
  int64_t per_word = 1;
  bool as_floats = false;  // For one in a word.
  // If set, it makes `transformed_length` floats of each output channel's FP32 weights.
  WeightsTransform transform;
  int64_t transformed_length = 0;
};

// Packs a node's weights [O,...] in panels of vectors of output channels, as 32-bit words. A panel
// is the bias, for a quantized node the FixedPoint from sums to output steps, then each weight, for
// all of its channels. Every group of channels starts a new panel. Its last vector is as layer.cl
// says, and zeros fill the rest.
absl::StatusOr<PooledConstant> PackWeights(ProgramBuilder& program, const Graph& graph,
                                           const Node& node, const PackingOptions& options);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_CPU_PACKING_H_
