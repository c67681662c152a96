#include "engine/kernels/winograd.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/ops/conv.h"

namespace inferry {
namespace {

// The points for patches of 4. Their powers stay nearer to 1 than those of the usual 1 and 2.
constexpr double kP = 0.625;
constexpr double kQ = 1.5;

constexpr int64_t kFewestChannels = 16;

// For each point, the factors of the three taps: their polynomial's value there, divided by the
// product of the distances to the other finite points.
std::vector<std::array<double, 3>> WeightTransform(int64_t side) {
  const std::vector<double> points =
      side == 2 ? std::vector<double>{0, 1, -1} : std::vector<double>{0, kP, -kP, kQ, -kQ};
  std::vector<std::array<double, 3>> rows;
  for (const double point : points) {
    double divisor = 1;
    for (const double other : points) divisor *= other == point ? 1 : point - other;
    rows.push_back({1 / divisor, point / divisor, point * point / divisor});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

void TransformWeights(const std::vector<std::array<double, 3>>& rows, int64_t depth,
                      const float* taps, float* to) {
  std::vector<double> halfway(3 * depth);
  for (const auto [left, middle, right] : rows) {
    for (int64_t ky = 0; ky < 3; ++ky) {
      const float* row = taps + ky * 3 * depth;
      for (int64_t i = 0; i < depth; ++i)
        halfway[ky * depth + i] =
            left * row[i] + middle * row[depth + i] + right * row[2 * depth + i];
    }
    for (const auto [top, centre, bottom] : rows) {
      for (int64_t i = 0; i < depth; ++i) {
        *to++ = static_cast<float>(top * halfway[i] + centre * halfway[depth + i] +
                                   bottom * halfway[2 * depth + i]);
      }
    }
  }
}

}  // namespace

bool SuitsWinograd(const Graph& graph, const Node& node) {
  const auto* conv = node.As<Conv>();
  if (conv == nullptr) return false;
  const Value& weights = graph.values[node.inputs[kWeightsInput]];
  const auto is_plain_three = [](const WindowAxis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return weights.dtype == DType::kFloat32 && is_plain_three(conv->window.y) &&
         is_plain_three(conv->window.x) &&
         std::min(weights.shape[0] / conv->groups, weights.shape[3]) >= kFewestChannels;
}

WeightsTransform WinogradWeights(int64_t side, int64_t depth) {
  return std::bind_front(TransformWeights, WeightTransform(side), depth);
}

void AddWinogradMacros(int64_t side, Macros& macros) {
  macros.insert(
      {{"SIDE", absl::StrCat(side)}, {"P", absl::StrCat(kP, "f")}, {"Q", absl::StrCat(kQ, "f")}});
}

}  // namespace inferry
