#ifndef INFERRY_ENGINE_KERNELS_GPU_PACKING_H_
#define INFERRY_ENGINE_KERNELS_GPU_PACKING_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "engine/kernels/weighted.h"

namespace inferry {

inline constexpr int64_t kBytesInChunk = 16;

// The macros for layer.cl, except those of AddSliceMacros.
Macros LayerMacros(const GpuTarget& target, const Graph& graph, const Node& node);

// Weights [O,taps,depth] become [group][tap][padded_depth][slices * 4], after the header that
// layer.cl describes. Zeros fill the rest.
struct SliceLayout {
  int64_t groups;
  int64_t slices;  // Of one group's output channels, perhaps padded.
  int64_t taps;
  int64_t depth;
  int64_t padded_depth;
  WeightsTransform transform;  // If set, `taps` counts the transformed taps.
  // How many depth elements are contiguous per channel. With kBytesInChunk, quantized weights stay
  // bytes, and the bias compensates for the zero point of the input, read as signed.
  int64_t interleave = 1;
};

absl::StatusOr<PooledConstant> PackSlices(ProgramBuilder& program, const Graph& graph,
                                          const Node& node, const SliceLayout& layout);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_GPU_PACKING_H_
