#ifndef INFERRY_ENGINE_MEMORY_STORAGE_H_
#define INFERRY_ENGINE_MEMORY_STORAGE_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/graph/graph.h"

namespace inferry {

// The part of another value's memory that a value is.
struct Storage {
  ValueId root;       // The value itself if it has memory of its own.
  size_t offset = 0;  // In bytes.
  int64_t pitch = 0;  // Elements from one pixel to the next, or 0 if there are no gaps.
};

// By value. Besides aliases, a piece of a concatenation is written where it belongs in the whole,
// and a slice is read where it lies. That takes a piece that is one run of memory, or else some of
// each pixel's channels and kernels on both sides that follow a pitch. Its start and pitch, in
// elements, are multiples of `alignment`; with 0, only aliases share memory.
std::vector<Storage> ShareStorage(const Graph& graph, const Resolution& resolution, int64_t items,
                                  int64_t alignment);

// From which step to which a root's memory is in use, both included.
struct Use {
  ValueId root;
  int first_step;
  int last_step;
};

// In the order of their first use. `steps` says by node when it runs.
std::vector<Use> UsesOfRoots(const Graph& graph, absl::Span<const Storage> storage,
                             absl::Span<const int> steps);

}  // namespace inferry

#endif  // INFERRY_ENGINE_MEMORY_STORAGE_H_
