#include "engine/ops/elementwise.h"

#include "engine/core/status_macros.h"

namespace inferry {

absl::string_view Elementwise::name() const {
  return function == &kIdentity && clamp != Clamp{} ? "Clamp" : function->name;
}

absl::StatusOr<std::vector<Shape>> Elementwise::InferShapes(absl::Span<const Shape> inputs) const {
  Shape output;
  for (const Shape& input : inputs) {
    if (input.size() > output.size())
      output.insert(output.begin(), input.size() - output.size(), 1);
    for (size_t axis = 0; axis < input.size(); ++axis) {
      int64_t& size = output[output.size() - input.size() + axis];
      if (size == 1 || (size == kOpen && input[axis] != 1)) {
        size = input[axis];
      } else if (input[axis] != size && input[axis] != 1 && input[axis] != kOpen) {
        return InvalidArgument("shapes ", ToString(inputs.front()), " and ", ToString(input),
                               " do not broadcast");
      }
    }
  }
  return std::vector<Shape>{output};
}

void Elementwise::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const Shape& shape = outputs[0].shape();
  const absl::Span<const float> a = inputs.front().values<float>();
  const absl::Span<const float> b = inputs.back().values<float>();
  const Shape a_strides = BroadcastStrides(inputs.front().shape(), shape);
  const Shape b_strides = BroadcastStrides(inputs.back().shape(), shape);
  int64_t i = 0;
  for (float& output : outputs[0].mutable_values<float>()) {
    output = clamp(function->evaluate(a[StridedPosition(i, shape, a_strides)],
                                      b[StridedPosition(i, shape, b_strides)]));
    ++i;
  }
}

Shape BroadcastStrides(const Shape& input, const Shape& output) {
  Shape strides(output.size(), 0);
  int64_t stride = 1;
  for (size_t from_end = 1; from_end <= input.size(); ++from_end) {
    const int64_t size = input[input.size() - from_end];
    if (size > 1) strides[output.size() - from_end] = stride;
    stride *= size;
  }
  return strides;
}

int64_t StridedPosition(int64_t position, const Shape& shape, const Shape& strides) {
  int64_t result = 0;
  for (int axis = Rank(shape) - 1; axis >= 0; --axis) {
    result += position % shape[axis] * strides[axis];
    position /= shape[axis];
  }
  return result;
}

}  // namespace inferry
