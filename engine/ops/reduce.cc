#include "engine/ops/reduce.h"

#include <cstdint>

#include "engine/ops/elementwise.h"

namespace inferry {
namespace {

Shape ReducedShape(const Shape& input, AxisSet axes, bool keep_axes) {
  Shape output;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (!axes[axis] || keep_axes) output.push_back(axes[axis] ? 1 : input[axis]);
  }
  return output;
}

}  // namespace

absl::StatusOr<std::vector<Shape>> Reduce::InferShapes(absl::Span<const Shape> inputs) const {
  return std::vector<Shape>{ReducedShape(inputs[0], axes, keep_axes)};
}

void Reduce::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const Shape& shape = inputs[0].shape();
  const Shape output_strides = BroadcastStrides(ReducedShape(shape, axes, true), shape);
  const absl::Span<float> output = outputs[0].mutable_values<float>();
  std::vector<double> sums(output.size());
  int64_t position = 0;
  for (const float value : inputs[0].values<float>()) {
    sums[StridedPosition(position++, shape, output_strides)] += value;
  }
  const double count = static_cast<double>(position) / static_cast<double>(sums.size());
  for (size_t i = 0; i < sums.size(); ++i) output[i] = static_cast<float>(sums[i] / count);
}

}  // namespace inferry
