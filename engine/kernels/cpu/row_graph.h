#ifndef INFERRY_ENGINE_KERNELS_CPU_ROW_GRAPH_H_
#define INFERRY_ENGINE_KERNELS_CPU_ROW_GRAPH_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "engine/graph/graph.h"
#include "engine/kernels/kernel.h"
#include "engine/memory/memory_plan.h"

namespace inferry {

// A node as row tiling sees it. Sizes are for one item.
struct RowStage {
  struct Source {
    int stage;
    Reach reach;
  };

  int node;
  int64_t rows = 0;  // 0 if it cannot run in row tiles.
  int64_t width = 1;
  int64_t cost = 0;  // In vector operations.
  int64_t constant_bytes = 0;
  int64_t input_bytes = 0;  // Excluding constants.
  std::vector<Source> sources;

  // The memory that it writes to, perhaps with other stages.
  ValueId root;
  int64_t root_bytes;
  int first_user;
  int last_user;  // Past all stages if the whole tensor must exist.
};

// The nodes that write memory, in order. `steps` is by node.
std::vector<RowStage> RowStages(const Graph& graph, const MemoryPlan& plan,
                                absl::Span<const std::vector<Step>> steps);

// The rows of `source` that `rows` of its reader need, within its bounds.
RowRange RowsNeeded(absl::Span<const RowStage> stages, const RowStage::Source& source,
                    RowRange rows);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_CPU_ROW_GRAPH_H_
