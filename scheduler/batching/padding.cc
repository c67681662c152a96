#include "scheduler/batching/padding.h"

namespace inferry {

void ForEachUnpaddedRun(const Shape& inner, const Shape& outer,
                        absl::FunctionRef<void(int64_t start, int64_t length)> visit) {
  if (IsEmpty(inner)) return;
  if (inner == outer) return visit(0, ElementCount(inner));
  int last = Rank(inner) - 1;
  while (inner[last] == outer[last]) --last;
  const Shape strides = DenseStrides(outer);
  const int64_t length = inner[last] * strides[last];
  for (int64_t run = 0, runs = ElementCount(inner) / length; run < runs; ++run) {
    int64_t start = 0;
    int64_t rest = run;
    for (int axis = last - 1; axis >= 0; rest /= inner[axis--])
      start += rest % inner[axis] * strides[axis];
    visit(start, length);
  }
}

}  // namespace inferry
