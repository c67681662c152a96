#include "engine/ops/cumulative_sum.h"

#include <cstdint>

#include "engine/ops/scalar_function.h"

namespace inferry {
namespace {

template <typename T>
void Accumulate(const Tensor& input, int axis, Tensor& output) {
  const int64_t stride = DenseStrides(input.shape())[axis];
  const absl::Span<const T> terms = input.values<T>();
  const absl::Span<T> sums = output.mutable_values<T>();
  for (int64_t i = 0; i < std::ssize(terms); ++i) {
    const bool is_first = i / stride % input.shape()[axis] == 0;
    sums[i] = is_first ? terms[i] : FunctionFor<T>(kAdd)(sums[i - stride], terms[i], 0);
  }
}

}  // namespace

void CumulativeSum::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  if (inputs[0].dtype() == DType::kInt64) return Accumulate<int64_t>(inputs[0], axis, outputs[0]);
  Accumulate<float>(inputs[0], axis, outputs[0]);
}

}  // namespace inferry
