#ifndef INFERRY_ENGINE_OPS_RESIZE_H_
#define INFERRY_ENGINE_OPS_RESIZE_H_

#include <cstdint>
#include <vector>

#include "engine/graph/operator.h"

namespace inferry {

// Gives [N,H,W,C] another height and width.
struct Resize final : Operator {
  struct Options {
    int64_t height;
    int64_t width;
    bool nearest;         // Else bilinear.
    bool align_corners;   // The first and last pixels' centres stay in place.
    bool half_pixel;      // Pixels' centres are at +0.5.
    bool coarse = false;  // Positions are multiples of 1/1024, as in TFLite's signed integer form.
  };

  explicit Resize(const Options& options) : options(options) {}

  absl::string_view name() const override { return options.nearest ? "Nearest" : "Bilinear"; }
  Domain domain() const override { return options.nearest ? Domain::kWhole : Domain::kReal; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;

  // Output pixel i lies at (i + offset) * scale - shift in the input. In float, as its rounding
  // decides which pixel is nearest.
  struct AxisMap {
    float offset;
    float scale;
    float shift;
  };
  AxisMap MapAxis(int64_t input_size, int64_t output_size) const;

  Options options;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_RESIZE_H_
