#include "engine/ops/softmax.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "engine/core/status_macros.h"

namespace inferry {

absl::StatusOr<std::vector<Shape>> Softmax::InferShapes(absl::Span<const Shape> inputs) const {
  if (inputs[0].empty()) return InvalidArgument("the input is a scalar; it needs an axis");
  return std::vector<Shape>{inputs[0]};
}

void Softmax::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const absl::Span<const float> input = inputs[0].values<float>();
  float* output = outputs[0].mutable_values<float>().data();
  const auto length = static_cast<size_t>(inputs[0].shape().back());
  for (size_t start = 0; start < input.size(); start += length) {
    const absl::Span<const float> row = input.subspan(start, length);
    const double largest = *std::ranges::max_element(row);
    double sum = 0;
    for (const float value : row) sum += std::exp((value - largest) * beta);
    for (const float value : row)
      *output++ = static_cast<float>(std::exp((value - largest) * beta) / sum);
  }
}

}  // namespace inferry
