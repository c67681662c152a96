#include "engine/ops/concat.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "engine/core/status_macros.h"

namespace inferry {

absl::StatusOr<std::vector<Shape>> Concat::InferShapes(absl::Span<const Shape> inputs) const {
  Shape output = inputs[0];
  output[axis] = kOpen;
  Shape lengths;
  for (const Shape& input : inputs) {
    if (!Compatible(input, output)) {
      return InvalidArgument("shapes ", ToString(inputs[0]), " and ", ToString(input),
                             " differ outside axis ", axis);
    }
    for (int i = 0; i < Rank(output); ++i) {
      if (i != axis && output[i] == kOpen) output[i] = input[i];
    }
    lengths.push_back(input[axis]);
  }
  if (IsKnown(lengths)) {
    output[axis] = 0;
    for (const int64_t length : lengths) output[axis] += length;
  }
  return std::vector<Shape>{output};
}

void Concat::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const int64_t rows = ElementCount(absl::MakeConstSpan(outputs[0].shape()).first(axis));
  std::byte* output = outputs[0].mutable_bytes().data();
  for (int64_t row = 0; row < rows; ++row) {
    for (const Tensor& input : inputs) {
      const size_t length = input.bytes().size() / rows;
      output = std::copy_n(input.bytes().data() + row * length, length, output);
    }
  }
}

}  // namespace inferry
