#ifndef INFERRY_SCHEDULER_BATCHING_PADDING_H_
#define INFERRY_SCHEDULER_BATCHING_PADDING_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "engine/tensor/shape.h"

namespace inferry {

// Padding and cropping: a tensor of shape `inner` lies at the start of each axis of one of shape
// `outer`. Visits its contiguous runs in order, with their start in the outer tensor and their
// length, in elements.
void ForEachUnpaddedRun(const Shape& inner, const Shape& outer,
                        absl::FunctionRef<void(int64_t start, int64_t length)> visit);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_BATCHING_PADDING_H_
