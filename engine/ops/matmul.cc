#include "engine/ops/matmul.h"

#include "engine/base/status_macros.h"
#include "engine/ops/elementwise.h"

namespace inferry {

absl::StatusOr<std::vector<Shape>> MatMul::InferShapes(absl::Span<const Shape> inputs) const {
  const Shape& a = inputs[0];
  const Shape& b = inputs[1];
  if (a.size() < 2 || b.size() < 2 || !Compatible({a.back()}, {b[b.size() - 2]})) {
    return InvalidArgument("matrices of shapes ", ToString(a), " and ", ToString(b),
                           " cannot be multiplied");
  }
  ASSIGN_OR_RETURN(Shape output, BroadcastShape({LeadingAxes(a), LeadingAxes(b)}));
  output.insert(output.end(), {a[a.size() - 2], b.back()});
  return One(output);
}

AxisMapping MatMul::Trace(const AxisQuery& query) const {
  const int summed = Rank(query.inputs[query.input]) - (query.input == 0 ? 1 : 2);
  return query.axis == summed ? AxisMapping() : TraceBroadcast(query);
}

Shape MatMul::MatrixStrides(const Shape& operand, const Shape& output) {
  return LeadingAxes(BroadcastStrides(operand, output));
}

void MatMul::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const Shape& shape = outputs[0].shape();
  const Shape leading = LeadingAxes(shape);
  const int64_t rows = shape[shape.size() - 2];
  const int64_t columns = shape.back();
  const int64_t depth = inputs[0].shape().back();
  float* output = outputs[0].mutable_values<float>().data();
  for (int64_t matrix = 0; matrix < ElementCount(leading); ++matrix) {
    const auto start_of = [&](const Tensor& operand) {
      return operand.values<float>().data() +
             StridedPosition(matrix, leading, MatrixStrides(operand.shape(), shape));
    };
    const float* a = start_of(inputs[0]);
    const float* b = start_of(inputs[1]);
    for (int64_t i = 0; i < rows * columns; ++i) {
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k)
        sum += static_cast<double>(a[i / columns * depth + k]) * b[k * columns + i % columns];
      *output++ = static_cast<float>(sum);
    }
  }
}

}  // namespace inferry
