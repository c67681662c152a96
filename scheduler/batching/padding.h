#ifndef INFERRY_SCHEDULER_BATCHING_PADDING_H_
#define INFERRY_SCHEDULER_BATCHING_PADDING_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "engine/tensor/shape.h"

namespace inferry {

// For padding and cropping. A tensor of shape `inner` sits at the origin of one of shape `outer`.
// Visits its contiguous runs in order, with their offset in `outer` and their length, in elements.
void ForEachUnpaddedRun(const Shape& inner, const Shape& outer,
                        absl::FunctionRef<void(int64_t start, int64_t length)> visit);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_BATCHING_PADDING_H_
