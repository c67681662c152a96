#ifndef INFERRY_ENGINE_KERNELS_REGISTRY_H_
#define INFERRY_ENGINE_KERNELS_REGISTRY_H_

#include <memory>

#include "absl/status/statusor.h"
#include "engine/graph/graph.h"
#include "engine/kernels/kernel.h"
#include "engine/kernels/program_builder.h"

namespace inferry {

using KernelOr = absl::StatusOr<std::unique_ptr<Kernel>>;

// Adds the code and the packed weights of a node whose operator runs on the device to `program`.
KernelOr CreateKernel(ProgramBuilder& program, const Graph& graph, const Node& node);

// Each gives null for a node that it does not suit. The first are for one family.
KernelOr CreateGridDepthwiseKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateGridConvKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateDepthwiseKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreatePictureConvKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateWinogradKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateConvKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateElementwiseKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreatePoolKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateReduceKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateCopyKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateNormalizeKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateGatherKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateRankingKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateResizeKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateMatMulKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateOverlapAddKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateGenerateKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateGridSampleKernel(ProgramBuilder& program, const Graph& graph, const Node& node);
KernelOr CreateRecurrentKernel(ProgramBuilder& program, const Graph& graph, const Node& node);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_REGISTRY_H_
