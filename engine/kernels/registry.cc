#include "engine/kernels/registry.h"

#include "engine/core/status_macros.h"

namespace inferry {

KernelOr CreateKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  // The more specialised come first.
  for (const auto create :
       {CreatePictureConvKernel, CreateDepthwiseKernel, CreateWinogradKernel, CreateConvKernel,
        CreateElementwiseKernel, CreatePoolKernel, CreateReduceKernel, CreateCopyKernel,
        CreateNormalizeKernel, CreateGatherKernel, CreateRankingKernel, CreateResizeKernel,
        CreateMatMulKernel, CreateOverlapAddKernel, CreateGenerateKernel, CreateGridSampleKernel,
        CreateRecurrentKernel}) {
    ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel, create(program, graph, node));
    if (kernel != nullptr) return kernel;
  }
  return absl::UnimplementedError("no kernel computes this operator");
}

}  // namespace inferry
