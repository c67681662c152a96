#ifndef INFERRY_SCHEDULER_CORNER_H_
#define INFERRY_SCHEDULER_CORNER_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "engine/core/shape.h"

namespace inferry {

// Padding and cropping: a tensor of shape `inner` lies in the first corner of one of shape `outer`.
// Visits its contiguous runs in order, with their start in the outer tensor and their length, in
// elements.
void ForEachRunOfCorner(const Shape& inner, const Shape& outer,
                        absl::FunctionRef<void(int64_t start, int64_t length)> visit);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_CORNER_H_
