#ifndef INFERRY_ENGINE_KERNELS_CPU_GROUP_SCHEDULE_H_
#define INFERRY_ENGINE_KERNELS_CPU_GROUP_SCHEDULE_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/kernels/cpu/fused_groups.h"
#include "engine/kernels/kernel.h"
#include "engine/memory/memory_plan.h"

namespace inferry {

// The one step that runs a chain, as bands.cl reads it. Takes the steps of the chain's nodes, and
// moves the tensors that stay inside the chain from the arena to bands.
absl::StatusOr<Step> ScheduleGroup(absl::Span<const RowStage> stages, const FusedGroup& group,
                                   int64_t cores, std::vector<std::vector<Step>>& steps,
                                   MemoryPlan& plan);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_CPU_GROUP_SCHEDULE_H_
