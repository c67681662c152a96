#include "engine/ops/elementwise.h"

#include <algorithm>
#include <array>

#include "engine/base/status_macros.h"

namespace inferry {
namespace {

template <typename T>
void Apply(const Elementwise& op, absl::Span<const Tensor> inputs, Tensor& result) {
  const Shape& shape = result.shape();
  std::vector<Shape> strides;
  std::vector<const T*> operands;
  for (const Tensor& input : inputs) {
    strides.push_back(input.shape() == shape ? Shape() : BroadcastStrides(input.shape(), shape));
    operands.push_back(input.values<T>().data());
  }
  int64_t position = 0;
  for (T& output : result.mutable_values<T>()) {
    std::array<T, 3> values{};
    for (size_t i = 0; i < inputs.size(); ++i)
      values[i] =
          operands[i][strides[i].empty() ? position : StridedPosition(position, shape, strides[i])];
    output = op.clamp(FunctionFor<T>(*op.function)(values[0], values[1], values[2]));
    ++position;
  }
}

}  // namespace

absl::string_view Elementwise::name() const {
  return function == &kIdentity && clamp != Clamp{} ? "Clamp" : function->name;
}

absl::StatusOr<std::vector<Shape>> Elementwise::InferShapes(absl::Span<const Shape> inputs) const {
  ASSIGN_OR_RETURN(const Shape output, BroadcastShape(inputs));
  return One(output);
}

void Elementwise::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  if (outputs[0].dtype() == DType::kInt64) return Apply<int64_t>(*this, inputs, outputs[0]);
  Apply<float>(*this, inputs, outputs[0]);
}

absl::Status Elementwise::CheckOperand(absl::Span<const Shape> /*inputs*/,
                                       absl::Span<const double> values, int64_t zero_point) const {
  if (refusal == Refusal::kZeroDivisor &&
      std::ranges::count(values, static_cast<double>(zero_point)) > 0)
    return InvalidArgument("an integer is divided by zero");
  if (refusal == Refusal::kNegativeExponent &&
      std::ranges::any_of(values, [](double exponent) { return exponent < 0; }))
    return InvalidArgument("an integer has a negative exponent");
  return absl::OkStatus();
}

AxisMapping TraceBroadcast(const AxisQuery& query) {
  const bool stretches = query.size() == 1 && query.output[query.aligned()] != 1;
  return {stretches ? AxisRelation::kNone : AxisRelation::kIndependent, query.aligned()};
}

absl::StatusOr<Shape> BroadcastShape(absl::Span<const Shape> inputs) {
  Shape output;
  for (const Shape& input : inputs) {
    if (input.size() > output.size())
      output.insert(output.begin(), input.size() - output.size(), 1);
    for (size_t axis = 0; axis < input.size(); ++axis) {
      int64_t& size = output[output.size() - input.size() + axis];
      if (size == 1 || (size == kDynamic && input[axis] != 1)) {
        size = input[axis];
      } else if (input[axis] != size && input[axis] != 1 && input[axis] != kDynamic) {
        return InvalidArgument("shapes ", ToString(inputs.front()), " and ", ToString(input),
                               " do not broadcast");
      }
    }
  }
  return output;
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
