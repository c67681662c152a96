#ifndef INFERRY_ENGINE_KERNELS_GPU_WINOGRAD_H_
#define INFERRY_ENGINE_KERNELS_GPU_WINOGRAD_H_

#include "engine/kernels/registry.h"

namespace inferry {

enum class WinogradFit { kNone, kWorthTiming, kGood };
WinogradFit FitOfGpuWinograd(const GpuTarget& target, const Graph& graph, const Node& node);

// The node's fit must not be kNone.
KernelOr CreateGpuWinogradKernel(ProgramBuilder& program, const Graph& graph, const Node& node);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_GPU_WINOGRAD_H_
