#include "engine/kernels/registry.h"

#include <algorithm>
#include <iterator>
#include <vector>

#include "engine/base/status_macros.h"

namespace inferry {

KernelOr CreateKernel(ProgramBuilder& program, const Graph& graph, const Node& node) {
  // The more specialised come first.
  std::vector creators = program.grid()
                             ? std::vector{CreateGridDepthwiseKernel, CreateGridConvKernel}
                             : std::vector{CreatePictureConvKernel, CreateDepthwiseKernel,
                                           CreateWinogradKernel, CreateConvKernel};
  std::ranges::copy(CreatorsForBothFamilies(), std::back_inserter(creators));
  for (const auto create : creators) {
    ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel, create(program, graph, node));
    if (kernel != nullptr) return kernel;
  }
  return absl::UnimplementedError("no kernel computes this operator");
}

}  // namespace inferry
