#ifndef INFERRY_ENGINE_OPS_RESIZE_H_
#define INFERRY_ENGINE_OPS_RESIZE_H_

#include <array>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "engine/graph/operator.h"

namespace inferry {

// Resamples two adjacent axes, or the last alone. Formats map output pixels to the input
// differently, down to the rounding, so importers supply the mapping.
struct Resize final : Operator {
  enum class Method { kNearest, kLinear, kCubic };

  // The longest output axis. Each position has an entry in the plan.
  static constexpr int64_t kLongestAxis = int64_t{1} << 22;

  struct Axis {
    int64_t size = kDynamic;  // With kDynamic, the input's size times `scale`, rounded down.
    float scale = 0;          // With 0, the ratio of the sizes.
    // The input's region of interest, from 0 to 1, for locators that use it.
    float from = 0;
    float to = 1;

    static Axis Unchanged() { return {.scale = 1}; }
    bool is_unchanged() const { return size == kDynamic && scale == 1 && from == 0 && to == 1; }
  };

  // Maps output pixel `position` to an input coordinate, with pixel centres at integers. kNearest
  // takes the floor. NaN means outside the input. `axis` has both size and scale set.
  using Locator = std::function<float(int64_t position, int64_t input_size, const Axis& axis)>;

  struct Options {
    Method method = Method::kNearest;
    Locator locate;
    float cubic_coefficient = -0.75F;
    bool antialias = false;        // The filter widens as an axis shrinks.
    bool exclude_outside = false;  // Else the edge pixels repeat.
    float outside_value = 0;
    // Refuses a scale that yields a fractional size.
    bool needs_whole_sizes = false;
  };

  Resize(int first_axis, const std::array<Axis, 2>& axes, Options options)
      : first_axis(first_axis), axes(axes), options(std::move(options)) {}

  absl::string_view name() const override;
  Domain domain() const override {
    return options.method == Method::kNearest ? Domain::kInteger : Domain::kFloat;
  }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;
  AxisMapping Trace(const AxisQuery& query) const override;

  // A shape as [images, height, width, channels].
  Shape AsImages(const Shape& shape) const;

  // The input pixels and their weights for each output pixel along one of the two axes.
  struct Filter {
    struct Tap {
      int32_t index;  // -1 in the first tap of a pixel that is outside.
      float weight;
    };
    int64_t taps_per_pixel;
    std::vector<Tap> taps;
  };
  Filter FilterFor(int which, int64_t input_size, int64_t output_size) const;

  int first_axis;
  std::array<Axis, 2> axes;
  Options options;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_RESIZE_H_
