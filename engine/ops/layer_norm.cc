#include "engine/ops/layer_norm.h"

#include <cmath>
#include <cstddef>
#include <numeric>

namespace inferry {

void LayerNorm::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const absl::Span<const float> input = inputs[0].values<float>();
  const absl::Span<const float> scale = inputs[1].values<float>();
  const absl::Span<const float> bias = inputs[2].values<float>();
  const auto count = static_cast<double>(scale.size());
  float* output = outputs[0].mutable_values<float>().data();
  for (size_t start = 0; start < input.size(); start += scale.size()) {
    const absl::Span<const float> line = input.subspan(start, scale.size());
    const double mean = is_rms ? 0 : std::accumulate(line.begin(), line.end(), 0.0) / count;
    double squares = 0;
    for (const double value : line) squares += (value - mean) * (value - mean);
    const double deviation = std::sqrt(squares / count + epsilon);
    for (size_t i = 0; i < line.size(); ++i)
      *output++ = static_cast<float>((line[i] - mean) / deviation * scale[i] + bias[i]);
  }
}

}  // namespace inferry
