#include "engine/ops/resize.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "engine/base/status_macros.h"
#include "engine/ops/cubic.h"

namespace inferry {
namespace {

// Bounds the taps of an antialiasing filter.
constexpr float kSmallestScale = 1e-4F;

double Weight(const Resize::Options& options, double distance) {
  if (options.method == Resize::Method::kLinear) return std::max(1 - distance, 0.0);
  return CubicWeight(distance, options.cubic_coefficient);
}

// `stretch` is at most 1, and widens the filter.
void FillTaps(const Resize::Options& options, double centre, double stretch, int64_t input_size,
              absl::Span<Resize::Filter::Tap> taps) {
  int64_t index = static_cast<int64_t>(std::floor(centre)) - (std::ssize(taps) - 1) / 2;
  double total = 0;
  for (Resize::Filter::Tap& tap : taps) {
    const int64_t inside = std::clamp<int64_t>(index, 0, input_size - 1);
    const bool counts = inside == index || !options.exclude_outside;
    const double weight =
        taps.size() == 1 ? 1
        : counts         ? Weight(options, std::abs(static_cast<double>(index) - centre) * stretch)
                         : 0;
    tap = {static_cast<int32_t>(inside), static_cast<float>(weight)};
    total += weight;
    ++index;
  }
  for (Resize::Filter::Tap& tap : taps) tap.weight /= static_cast<float>(total);
}

template <typename T>
void Resample(const Resize& op, const Tensor& input, Tensor& result) {
  const Shape in = op.AsImages(input.shape());
  const Shape out = op.AsImages(result.shape());
  const Resize::Filter down = op.FilterFor(0, in[1], out[1]);
  const Resize::Filter across = op.FilterFor(1, in[2], out[2]);
  T* output = result.mutable_values<T>().data();
  for (int64_t pixel = 0; pixel < out[0] * out[1] * out[2]; ++pixel) {
    const T* image = &input.values<T>()[pixel / (out[1] * out[2]) * in[1] * in[2] * in[3]];
    const auto rows = absl::MakeSpan(down.taps).subspan(
        pixel / out[2] % out[1] * down.taps_per_pixel, down.taps_per_pixel);
    const auto columns =
        absl::MakeSpan(across.taps)
            .subspan(pixel % out[2] * across.taps_per_pixel, across.taps_per_pixel);
    for (int64_t channel = 0; channel < in[3]; ++channel, ++output) {
      const auto at = [&](int64_t y, int64_t x) {
        return image[(y * in[2] + x) * in[3] + channel];
      };
      if (rows[0].index < 0 || columns[0].index < 0) {
        *output = FromDoubles(result.dtype(), {}, {op.options.outside_value}).values<T>()[0];
      } else if (op.options.method == Resize::Method::kNearest) {
        *output = at(rows[0].index, columns[0].index);
      } else {
        double sum = 0;
        for (const auto& [y, y_weight] : rows) {
          for (const auto& [x, x_weight] : columns)
            sum += static_cast<double>(at(y, x)) * y_weight * x_weight;
        }
        *output = static_cast<T>(sum);
      }
    }
  }
}

}  // namespace

absl::string_view Resize::name() const {
  constexpr const char* kNames[] = {"Nearest", "Bilinear", "Bicubic"};
  return kNames[static_cast<int>(options.method)];
}

absl::StatusOr<std::vector<Shape>> Resize::InferShapes(absl::Span<const Shape> inputs) const {
  Shape output = inputs[0];
  for (int which = 0; which < 2 && first_axis + which < Rank(output); ++which) {
    const Axis& axis = axes[which];
    int64_t& size = output[first_axis + which];
    if (axis.size == kUnknown || (axis.size == kDynamic && size == kDynamic)) {
      size = kDynamic;
      continue;
    }
    const float exact = axis.size == kDynamic ? static_cast<float>(size) * axis.scale
                                              : static_cast<float>(axis.size);
    if (!(exact >= 1 && exact <= kLongestAxis) ||
        (options.antialias && exact < kSmallestScale * static_cast<float>(size))) {
      return InvalidArgument("axis ", first_axis + which, " of ", ToString(inputs[0]),
                             " cannot be resized to ", exact, "; it must become 1 to ",
                             kLongestAxis);
    }
    if (options.needs_whole_sizes && exact != std::floor(exact)) {
      return InvalidArgument("size ", size, " times the scale ", axis.scale,
                             " is no whole number, and for that runtimes disagree about aligned "
                             "corners; export the model with sizes in place of scales");
    }
    size = static_cast<int64_t>(exact);
  }
  return One(output);
}

AxisMapping Resize::Trace(const AxisQuery& query) const {
  const int which = query.axis - first_axis;
  if (which < 0 || which > 1 || axes[which].is_unchanged())
    return {AxisRelation::kIndependent, query.axis};
  return {
      axes[which].from == 0 && axes[which].to == 1 ? AxisRelation::kFollows : AxisRelation::kNone,
      query.axis};
}

Shape Resize::AsImages(const Shape& shape) const {
  const absl::Span<const int64_t> rest = absl::MakeConstSpan(shape).subspan(first_axis + 1);
  return {ElementCount(absl::MakeConstSpan(shape).first(first_axis)), shape[first_axis],
          rest.empty() ? 1 : rest[0], rest.empty() ? 1 : ElementCount(rest.subspan(1))};
}

Resize::Filter Resize::FilterFor(int which, int64_t input_size, int64_t output_size) const {
  Axis axis = axes[which];
  axis.size = output_size;
  if (axis.scale == 0)
    axis.scale = static_cast<float>(output_size) / static_cast<float>(input_size);
  const bool copies = axis.scale == 1 && axis.from == 0 && axis.to == 1;
  const double stretch = options.antialias ? std::min(axis.scale, 1.0F) : 1;
  const double radius = options.method == Method::kCubic ? 2 : 1;
  Filter filter{options.method == Method::kNearest || copies
                    ? 1
                    : 2 * static_cast<int64_t>(std::ceil(radius / stretch))};
  filter.taps.resize(output_size * filter.taps_per_pixel);
  for (int64_t position = 0; position < output_size; ++position) {
    const auto taps = absl::MakeSpan(filter.taps)
                          .subspan(position * filter.taps_per_pixel, filter.taps_per_pixel);
    const double centre =
        copies ? static_cast<double>(position) : options.locate(position, input_size, axis);
    if (std::abs(centre) <= 2.0 * kMaxElements) {
      FillTaps(options, centre, stretch, input_size, taps);
    } else {
      taps[0].index = -1;
    }
  }
  return filter;
}

void Resize::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  if (outputs[0].dtype() == DType::kInt64) return Resample<int64_t>(*this, inputs[0], outputs[0]);
  Resample<float>(*this, inputs[0], outputs[0]);
}

}  // namespace inferry
