#ifndef INFERRY_ENGINE_MEMORY_STORAGE_H_
#define INFERRY_ENGINE_MEMORY_STORAGE_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/graph/graph.h"

namespace inferry {

// Where a value lies within the memory of its root value.
struct Storage {
  ValueId root;       // The value itself if it has memory of its own.
  size_t offset = 0;  // In bytes.
  int64_t pitch = 0;  // Elements from one pixel to the next, or 0 if there are no gaps.
};

// Returns each value's storage. Besides aliases, a concatenation's inputs are written in place, and
// a slice is read in place. Such a piece must be contiguous, or be a channel range whose writer and
// readers support a pitch. Its start and pitch, in elements, are multiples of `alignment`; with 0,
// only aliases share memory.
std::vector<Storage> ShareStorage(const Graph& graph, const Resolution& resolution, int64_t items,
                                  int64_t alignment);

// The steps during which a root's memory is live, inclusive.
struct Use {
  ValueId root;
  int first_step;
  int last_step;
};

// Sorted by first use. `steps` is each node's time step.
std::vector<Use> UsesOfRoots(const Graph& graph, absl::Span<const Storage> storage,
                             absl::Span<const int> steps);

}  // namespace inferry

#endif  // INFERRY_ENGINE_MEMORY_STORAGE_H_
