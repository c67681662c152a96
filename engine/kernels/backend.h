#ifndef INFERRY_ENGINE_KERNELS_BACKEND_H_
#define INFERRY_ENGINE_KERNELS_BACKEND_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/kernels/program_builder.h"
#include "engine/kernels/registry.h"
#include "engine/kernels/step_runner.h"
#include "engine/memory/memory_plan.h"

namespace inferry {

// What differs between the CPU kernels (`family: wide`) and the GPU kernels (`family: grid`).
struct Backend {
  static Backend For(const ProgramBuilder& program);

  // Adds the code and the packed weights of a node that runs on the device to `program`.
  KernelOr CreateKernel(ProgramBuilder& program, const Graph& graph, const Node& node) const;
  // Builds the program. `device` must outlive the runner.
  absl::StatusOr<std::unique_ptr<StepRunner>> CreateRunner(Device& device,
                                                           const ProgramBuilder& program) const;

  // The backend's own kernels, the most specialised first. The shared ones are tried after them.
  std::vector<KernelCreator> creators;
  // The cache in which fused layers can keep their row tiles, or 0 if layers are not fused.
  int64_t fusion_cache_bytes = 0;
  MemoryLimits (*limits)(const Device& device, const ProgramBuilder& program);
  absl::StatusOr<std::unique_ptr<StepRunner>> (*make_runner)(Device& device,
                                                             const ProgramBuilder& program,
                                                             std::vector<BuiltKernel> kernels);
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_BACKEND_H_
