#ifndef INFERRY_ENGINE_SESSION_PACKED_TOKENS_H_
#define INFERRY_ENGINE_SESSION_PACKED_TOKENS_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/graph/graph.h"
#include "engine/session/execution_plan.h"

namespace inferry {

// Packed tokens. Parts of different lengths run together, node by node. The tensors of a Dense or a
// LayerNorm hold all parts' rows back to back, so that one step, and one pass over the weights,
// computes them all. Every other node takes each part's own steps. No part sees another's rows or
// any padding, whatever the model does between its layers.

// Whether most of the model's weights are in Dense layers whose rows vary between requests.
bool GainsByPacking(const Graph& graph);

// The most rows that a Dense has in this plan.
int64_t CountTokens(const Graph& graph, const MemoryPlan& plan);

// In a pack, value `id` of part `n` has the id n * graph.values.size() + id.
struct PackedSteps {
  MemoryPlan memory;  // Only its storage, locations and arena.
  std::vector<Step> steps;
};

// The parts have `steps_by_node`. Inputs and outputs are placed from those of the first part on.
absl::StatusOr<PackedSteps> PackTokens(const Graph& graph,
                                       absl::Span<const std::unique_ptr<Kernel>> kernels,
                                       BatchParts parts, const MemoryLimits& limits);

}  // namespace inferry

#endif  // INFERRY_ENGINE_SESSION_PACKED_TOKENS_H_
