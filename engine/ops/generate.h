#ifndef INFERRY_ENGINE_OPS_GENERATE_H_
#define INFERRY_ENGINE_OPS_GENERATE_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "engine/graph/operator.h"

namespace inferry {

// Operators whose results depend on no tensor's elements.

// A tensor's shape as a list, permuted by `order` if given.
struct ShapeOf final : Operator {
  explicit ShapeOf(Shape order = {}) : order(std::move(order)) {}

  absl::string_view name() const override { return "Shape"; }
  Domain domain() const override { return Domain::kStored; }
  bool TakesEmptyInputs() const override { return true; }
  bool TakesTypes(absl::Span<const DType> inputs, absl::Span<const DType> outputs) const override;
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;

  // NaN for dynamic dimensions.
  std::vector<double> Sizes(const Shape& input) const;

  Shape order;
};

// Evenly spaced numbers, in runs that fill the output one after another. Has no inputs.
struct Generate final : Operator {
  struct Run {
    double start;
    double step;
    int64_t count;

    bool operator==(const Run&) const = default;
  };

  static Generate Listing(Shape shape, absl::Span<const double> numbers);
  // From `start` up to but excluding `end`. NaNs make the length dynamic. With `in_float` the steps
  // are counted in float, whose rounding may end the range one element earlier.
  static absl::StatusOr<Generate> Range(double start, double end, double step, bool in_float);

  Generate(Shape shape, std::vector<Run> runs) : shape(std::move(shape)), runs(std::move(runs)) {}

  absl::string_view name() const override { return "Generate"; }
  Domain domain() const override { return Domain::kStored; }
  bool TakesTypes(absl::Span<const DType> inputs, absl::Span<const DType> outputs) const override;
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;

  Shape shape;
  std::vector<Run> runs;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_GENERATE_H_
