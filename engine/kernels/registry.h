#ifndef INFERRY_ENGINE_KERNELS_REGISTRY_H_
#define INFERRY_ENGINE_KERNELS_REGISTRY_H_

#include <memory>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/graph/graph.h"
#include "engine/kernels/kernel.h"
#include "engine/kernels/program_builder.h"

namespace inferry {

using KernelOr = absl::StatusOr<std::unique_ptr<Kernel>>;

// A creator returns null for a node that it does not handle. These are backend-specific.
KernelOr CreateGpuDepthwiseKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateGpuConvKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateGpuDynamicLayerKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateDepthwiseKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateStemConvKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateWinogradKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateInnerProductKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateDynamicConvKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateConvKernel(ProgramBuilder& program, const Graph& graph, const Node& node);

// A shared creator that other kernels build on.
KernelOr CreateElementwiseKernel(ProgramBuilder& program, const Graph& graph, const Node& node);

// The creators that both backends share. No two take the same operator. The build lists every
// function named Create...Kernel in ops/*.cc (list_creators.cmake).
using KernelCreator = KernelOr (*)(ProgramBuilder& program, const Graph& graph, const Node& node);
absl::Span<const KernelCreator> SharedCreators();

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_REGISTRY_H_
