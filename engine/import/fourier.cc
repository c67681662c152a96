#include "engine/import/fourier.h"

#include <cmath>
#include <complex>
#include <numbers>
#include <vector>

#include "engine/ops/conv.h"

namespace inferry {

Operand AddTransform(GraphWriter& writer, const Operand& input, const Transform& transform) {
  const auto [length, samples, bins, from_pairs, inverse, to_floats] = transform;
  const int64_t depth = from_pairs ? 2 * samples : samples;
  const int64_t parts = to_floats ? 1 : 2;
  const auto period = static_cast<double>(length);
  std::vector<std::complex<double>> turns(length);
  for (int64_t i = 0; i < length; ++i) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(i) / period;
    turns[i] = inverse ? std::polar(1 / period, angle) : std::polar(1.0, -angle);
  }
  Tensor basis(DType::kFloat32, {parts * bins, depth});
  float* weight = basis.mutable_values<float>().data();
  for (int64_t row = 0; row < parts * bins; ++row) {
    for (int64_t sample = 0; sample < samples; ++sample) {
      // Most bins of a half spectrum stand for their mirror images too.
      const double copies = to_floats && sample > 0 && 2 * sample < length ? 2 : 1;
      const std::complex<double> turn = copies * turns[row / parts * sample % length];
      const bool is_real = row % parts == 0;
      *weight++ = static_cast<float>(is_real ? turn.real() : turn.imag());
      if (from_pairs) *weight++ = static_cast<float>(is_real ? -turn.imag() : turn.real());
    }
  }
  return writer.Add(Dense(true, {}),
                    {input, writer.graph().AddConstant("", basis), writer.Zeros({parts * bins})});
}

}  // namespace inferry
