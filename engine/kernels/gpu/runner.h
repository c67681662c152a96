#ifndef INFERRY_ENGINE_KERNELS_GPU_RUNNER_H_
#define INFERRY_ENGINE_KERNELS_GPU_RUNNER_H_

#include <memory>
#include <vector>

#include "engine/kernels/step_runner.h"

namespace inferry {

// The host's side of views.cl. `kernels` has one for each of the program's variants.
absl::StatusOr<std::unique_ptr<StepRunner>> CreateGpuRunner(Device& device,
                                                            const ProgramBuilder& program,
                                                            std::vector<BuiltKernel> kernels);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_GPU_RUNNER_H_
