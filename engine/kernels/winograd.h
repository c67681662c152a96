#ifndef INFERRY_ENGINE_KERNELS_WINOGRAD_H_
#define INFERRY_ENGINE_KERNELS_WINOGRAD_H_

#include <cstdint>

#include "engine/kernels/weighted.h"

namespace inferry {

// What both backends need for Winograd's method, with patches of `side` by `side` outputs: 2 or 4.

inline constexpr int64_t kMostTransformedWeights = 1 << 23;

// FP32 3x3 convolutions of stride 1, with enough channels in a group to pay for the transforms.
bool SuitsWinograd(const Graph& graph, const Node& node);

// From [3,3,depth] to [across,down,depth].
WeightsTransform WinogradWeights(int64_t side, int64_t depth);

// For winograd.cl.
void AddWinogradMacros(int64_t side, Macros& macros);

inline int64_t PatchesOf(const Shape& output, int64_t side) {
  return output[0] * CeilDiv(output[1], side) * CeilDiv(output[2], side);
}

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_WINOGRAD_H_
