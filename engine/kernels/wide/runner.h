#ifndef INFERRY_ENGINE_KERNELS_WIDE_RUNNER_H_
#define INFERRY_ENGINE_KERNELS_WIDE_RUNNER_H_

#include <memory>

#include "engine/kernels/step_runner.h"

namespace inferry {

// The variant of a step that runs its members in bands.
inline constexpr int kChainVariant = -1;

// The host's side of steps.cl.
std::unique_ptr<StepRunner> CreateWideRunner(Device& device, const WideTarget& target,
                                             BuiltKernel kernel);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_WIDE_RUNNER_H_
