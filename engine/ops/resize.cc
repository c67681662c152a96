#include "engine/ops/resize.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "engine/core/status_macros.h"

namespace inferry {
namespace {

// The two pixels around an output pixel along one axis, and how far it is towards the second.
struct Neighbours {
  int64_t first;
  int64_t second;
  float weight;
};

Neighbours Locate(const Resize& op, int64_t position, int64_t input_size, int64_t output_size) {
  const Resize::AxisMap map = op.MapAxis(input_size, output_size);
  const float scaled = (static_cast<float>(position) + map.offset) * map.scale;
  const auto inside = [&](float pixel) {
    return std::clamp<int64_t>(static_cast<int64_t>(pixel), 0, input_size - 1);
  };
  if (op.options.nearest)
    return {inside(op.options.align_corners ? std::round(scaled) : std::floor(scaled)), 0, 0};
  const float centre = scaled - map.shift;
  return {inside(std::floor(centre)), inside(std::ceil(centre)), centre - std::floor(centre)};
}

}  // namespace

Resize::AxisMap Resize::MapAxis(int64_t input_size, int64_t output_size) const {
  const int64_t less = options.align_corners && output_size > 1 ? 1 : 0;
  const int64_t from = input_size - less;
  const int64_t to = output_size - less;
  if (options.coarse) {
    const int64_t scale = (1024 * from + to / 2) / to;
    const int64_t shift = options.half_pixel ? 512 - scale / 2 : 0;
    return {0, static_cast<float>(scale) / 1024, static_cast<float>(shift) / 1024};
  }
  const float half = options.half_pixel ? 0.5F : 0;
  return {half, static_cast<float>(from) / static_cast<float>(to), options.nearest ? 0 : half};
}

absl::StatusOr<std::vector<Shape>> Resize::InferShapes(absl::Span<const Shape> inputs) const {
  if (inputs[0].size() != 4 || options.height < 1 || options.width < 1) {
    return InvalidArgument("shape ", ToString(inputs[0]), " cannot be resized to ", options.height,
                           " by ", options.width);
  }
  return One({inputs[0][0], options.height, options.width, inputs[0][3]});
}

void Resize::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const Shape& in = inputs[0].shape();
  const Shape& out = outputs[0].shape();
  const size_t pixel_bytes = in[3] * SizeOf(inputs[0].dtype());
  for (int64_t pixel = 0; pixel < out[0] * out[1] * out[2]; ++pixel) {
    const Neighbours y = Locate(*this, pixel / out[2] % out[1], in[1], out[1]);
    const Neighbours x = Locate(*this, pixel % out[2], in[2], out[2]);
    const auto source = [&](int64_t row, int64_t column) {
      return (pixel / (out[1] * out[2]) * in[1] + row) * in[2] + column;
    };
    if (options.nearest) {
      std::copy_n(&inputs[0].bytes()[source(y.first, x.first) * pixel_bytes], pixel_bytes,
                  &outputs[0].mutable_bytes()[pixel * pixel_bytes]);
      continue;
    }
    const absl::Span<const float> input = inputs[0].values<float>();
    for (int64_t channel = 0; channel < in[3]; ++channel) {
      const auto along_row = [&](int64_t row) {
        return std::lerp(input[source(row, x.first) * in[3] + channel],
                         input[source(row, x.second) * in[3] + channel], x.weight);
      };
      outputs[0].mutable_values<float>()[pixel * in[3] + channel] =
          std::lerp(along_row(y.first), along_row(y.second), y.weight);
    }
  }
}

}  // namespace inferry
