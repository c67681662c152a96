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

// Returns the one step that runs a fused group, as row_tiles.cl reads it. Takes over the steps of
// the group's nodes, and moves its internal tensors from the arena to row tiles.
absl::StatusOr<Step> ScheduleGroup(absl::Span<const RowStage> stages, const FusedGroup& group,
                                   int64_t cores, std::vector<std::vector<Step>>& steps,
                                   MemoryPlan& plan);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_CPU_GROUP_SCHEDULE_H_
