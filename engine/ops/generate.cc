#include "engine/ops/generate.h"

#include <algorithm>
#include <cmath>

#include "engine/base/status_macros.h"

namespace inferry {

bool ShapeOf::TakesTypes(absl::Span<const DType> /*inputs*/,
                         absl::Span<const DType> outputs) const {
  return outputs[0] == DType::kInt32 || outputs[0] == DType::kInt64;
}

absl::StatusOr<std::vector<Shape>> ShapeOf::InferShapes(absl::Span<const Shape> inputs) const {
  return One({Rank(inputs[0])});
}

std::vector<double> ShapeOf::Sizes(const Shape& input) const {
  std::vector<double> sizes;
  for (const int64_t size : order.empty() ? input : Permuted(input, order))
    sizes.push_back(size == kDynamic ? NAN : static_cast<double>(size));
  return sizes;
}

void ShapeOf::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const Tensor sizes =
      FromDoubles(outputs[0].dtype(), outputs[0].shape(), Sizes(inputs[0].shape()));
  std::ranges::copy(sizes.bytes(), outputs[0].mutable_bytes().begin());
}

Generate Generate::Listing(Shape shape, absl::Span<const double> numbers) {
  std::vector<Run> runs;
  runs.reserve(numbers.size());
  for (const double number : numbers) runs.push_back({number, 0, 1});
  return {std::move(shape), std::move(runs)};
}

absl::StatusOr<Generate> Generate::Range(double start, double end, double step, bool in_float) {
  if (std::isnan(start) || std::isnan(end) || std::isnan(step)) return Generate({kDynamic}, {});
  if (step == 0) return InvalidArgument("the range from ", start, " to ", end, " has the step 0");
  const double steps =
      in_float ? static_cast<float>(end - start) / static_cast<float>(step) : (end - start) / step;
  const double count = std::max(std::ceil(steps), 0.0);
  if (!(count <= kMaxElements) || !std::isfinite(start + step)) {
    return InvalidArgument("the range from ", start, " to ", end, " by ", step, " has more than ",
                           kMaxElements, " elements");
  }
  return Generate({static_cast<int64_t>(count)}, {{start, step, static_cast<int64_t>(count)}});
}

bool Generate::TakesTypes(absl::Span<const DType> /*inputs*/,
                          absl::Span<const DType> outputs) const {
  return outputs[0] != DType::kComplex64;
}

absl::StatusOr<std::vector<Shape>> Generate::InferShapes(absl::Span<const Shape> /*inputs*/) const {
  return One(shape);
}

void Generate::Evaluate(absl::Span<const Tensor> /*inputs*/, absl::Span<Tensor> outputs) const {
  std::vector<double> numbers;
  for (const auto& [start, step, count] : runs) {
    for (int64_t i = 0; i < count; ++i) numbers.push_back(start + static_cast<double>(i) * step);
  }
  std::ranges::copy(FromDoubles(outputs[0].dtype(), shape, numbers).bytes(),
                    outputs[0].mutable_bytes().begin());
}

}  // namespace inferry
