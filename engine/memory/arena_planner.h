#ifndef INFERRY_ENGINE_MEMORY_ARENA_PLANNER_H_
#define INFERRY_ENGINE_MEMORY_ARENA_PLANNER_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"

namespace inferry {

// A block that is live from `first_step` to `last_step`, inclusive.
struct Lifetime {
  size_t bytes;
  int first_step;
  int last_step;
};

struct ArenaPlace {
  int buffer = 0;
  size_t offset = 0;
};

struct ArenaPlan {
  std::vector<ArenaPlace> places;  // One for each lifetime.
  std::vector<size_t> buffer_bytes;
  uint64_t unshared_bytes = 0;     // With no reuse.
  uint64_t planned_bytes = 0;      // The buffers' sum.
  uint64_t lower_bound_bytes = 0;  // The peak of live bytes.
};

// Places blocks so that no two live at once overlap, in buffers of at most `max_buffer_bytes`.
// Offsets are sums of block sizes, so they keep any alignment that all sizes have.
absl::StatusOr<ArenaPlan> PlanArena(absl::Span<const Lifetime> lifetimes, size_t max_buffer_bytes);

}  // namespace inferry

#endif  // INFERRY_ENGINE_MEMORY_ARENA_PLANNER_H_
