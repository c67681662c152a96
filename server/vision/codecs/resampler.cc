#include "server/vision/codecs/resampler.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "absl/types/span.h"

namespace inferry {
namespace {

using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));

constexpr int kSumOne = 256;
constexpr int kWeightOne = 65535;

// Uses 16-bit integers, since a vector holds twice as many of them as of floats.
void AddWeighted(const uint8_t* __restrict row, uint16_t weight, uint16_t* __restrict sums,
                 size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const auto scaled = static_cast<uint16_t>(row[i] * kSumOne);
    sums[i] += static_cast<uint16_t>(uint32_t{scaled} * weight >> 16);
  }
}

}  // namespace

Resampler::Filter::Filter(int source, double start, double length, int target) {
  const double step = length / target;
  const double reach = std::max(step, 1.0);
  taps = static_cast<int>(std::min<double>(std::ceil(2 * reach), source));
  weights.resize(static_cast<size_t>(target) * taps);
  for (int i = 0; i < target; ++i) {
    const double centre = std::clamp(start + (i + 0.5) * step - 0.5, -0.5, source - 0.5);
    first.push_back(std::clamp(static_cast<int>(std::floor(centre - reach)) + 1, 0, source - taps));
    const auto own = absl::MakeSpan(weights).subspan(static_cast<size_t>(i) * taps, taps);
    for (int tap = 0; tap < taps; ++tap)
      own[tap] = static_cast<float>(std::max(1 - std::abs(first[i] + tap - centre) / reach, 0.0));
    const auto total = static_cast<float>(std::accumulate(own.begin(), own.end(), 0.0));
    for (float& weight : own) weight /= total;
  }
}

Resampler::Resampler(Size source, const Box& window, Size target)
    : horizontal_(source.width, window.left, window.width(), target.width),
      vertical_(source.height, window.top, window.height(), target.height),
      ring_({source.width, vertical_.taps}),
      sums_(source.width * kPixelBytes),
      line_(sums_.size()),
      result_(target) {}

void Resampler::TakeRow() {
  ++rows_taken_;
  for (; rows_made_ < result_.size().height &&
         vertical_.first[rows_made_] + vertical_.taps <= rows_taken_;
       ++rows_made_) {
    BlendRows(rows_made_);
    BlendColumns(rows_made_);
  }
}

void Resampler::BlendRows(int y) {
  const float* weights = &vertical_.weights[static_cast<size_t>(y) * vertical_.taps];
  // Integer products truncate, and the error adds up over many taps, so those use floats.
  constexpr int kMostIntegerTaps = 32;
  if (vertical_.taps > kMostIntegerTaps) {
    std::ranges::fill(line_, 0);
    for (int tap = 0; tap < vertical_.taps; ++tap) {
      const uint8_t* row = RowAt(vertical_.first[y] + tap);
      const float weight = weights[tap] * kSumOne;
      for (float& sum : line_) sum += static_cast<float>(*row++) * weight;
    }
    return;
  }
  std::ranges::fill(sums_, 0);
  double exact = 0;
  int64_t given = 0;
  for (int tap = 0; tap < vertical_.taps; ++tap) {
    exact += weights[tap];
    const int64_t weight = std::llround(std::min(exact, 1.0) * kWeightOne) - given;
    given += weight;
    if (weight > 0)
      AddWeighted(RowAt(vertical_.first[y] + tap), weight, sums_.data(), sums_.size());
  }
  std::ranges::copy(sums_, line_.begin());
}

void Resampler::BlendColumns(int y) {
  const int taps = horizontal_.taps;
  const float* weights = horizontal_.weights.data();
  uint8_t* out = result_.at(0, y);
  for (const int first : horizontal_.first) {
    const float* in = &line_[first * kPixelBytes];
    Floats sum = {};
    for (int tap = 0; tap < taps; ++tap, in += kPixelBytes) {
      Floats pixel;
      std::memcpy(&pixel, in, sizeof(pixel));
      sum += pixel * *weights++;
    }
    sum = sum * (1.0F / kSumOne) + 0.5F;
    const Ints levels = __builtin_convertvector(sum < 255.0F ? sum : 255.0F, Ints);
    for (size_t channel = 0; channel < kPixelBytes; ++channel) out[channel] = levels[channel];
    out += kPixelBytes;
  }
}

}  // namespace inferry
