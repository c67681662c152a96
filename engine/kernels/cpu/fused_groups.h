#ifndef INFERRY_ENGINE_KERNELS_CPU_FUSED_GROUPS_H_
#define INFERRY_ENGINE_KERNELS_CPU_FUSED_GROUPS_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "engine/kernels/cpu/row_graph.h"

namespace inferry {

// Stages that run together, a row tile at a time, so that what one writes is still in a core's
// cache when the next reads it.
struct FusedGroup {
  int first;
  int end;
  int64_t row_tiles;  // Per item.
};

inline constexpr int kLargestGroup = 16;

// Whether only the group uses the stage's memory, so that one row tile of it is enough.
inline bool StaysInside(const RowStage& stage, const FusedGroup& group) {
  return stage.first_user >= group.first && stage.last_user < group.end;
}

// The groups that save the most time by a rough cost model, in order.
std::vector<FusedGroup> ChooseFusedGroups(absl::Span<const RowStage> stages, int64_t items,
                                          int64_t cores, int64_t cache_bytes);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_CPU_FUSED_GROUPS_H_
