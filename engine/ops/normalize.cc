#include "engine/ops/normalize.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "engine/base/status_macros.h"

namespace inferry {

absl::StatusOr<std::vector<Shape>> Normalize::InferShapes(absl::Span<const Shape> inputs) const {
  if (inputs[0].empty()) return InvalidArgument("the input is a scalar; it needs an axis");
  return One(inputs[0]);
}

void Normalize::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const absl::Span<const float> input = inputs[0].values<float>();
  float* output = outputs[0].mutable_values<float>().data();
  const auto length = static_cast<size_t>(inputs[0].shape().back());
  for (size_t start = 0; start < input.size(); start += length) {
    const absl::Span<const float> line = input.subspan(start, length);
    const double largest = *std::ranges::max_element(line);
    double sum = 0;
    for (const double value : line)
      sum += kind == Kind::kL2 ? value * value : std::exp((value - largest) * beta);
    for (const double value : line) {
      const double shifted = (value - largest) * beta;
      *output++ = static_cast<float>(kind == Kind::kL2
                                         ? value / std::max<double>(std::sqrt(sum), kSmallestLength)
                                     : kind == Kind::kSoftmax ? std::exp(shifted) / sum
                                                              : shifted - std::log(sum));
    }
  }
}

}  // namespace inferry
