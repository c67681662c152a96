#ifndef INFERRY_ENGINE_KERNELS_CPU_RUNNER_H_
#define INFERRY_ENGINE_KERNELS_CPU_RUNNER_H_

#include <memory>
#include <vector>

#include "engine/kernels/step_runner.h"

namespace inferry {

// The variant of a step that runs a fused group.
inline constexpr int kFusedGroupVariant = -1;

// The host's side of steps.cl.
absl::StatusOr<std::unique_ptr<StepRunner>> CreateCpuRunner(Device& device,
                                                            const ProgramBuilder& program,
                                                            std::vector<BuiltKernel> kernels);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_CPU_RUNNER_H_
