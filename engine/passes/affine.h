#ifndef INFERRY_ENGINE_PASSES_AFFINE_H_
#define INFERRY_ENGINE_PASSES_AFFINE_H_

#include <optional>
#include <vector>

#include "engine/graph/graph.h"

namespace inferry {

// x * factor + offset, with one entry for each channel or one for all.
struct Affine {
  std::vector<float> factors = {1};
  std::vector<float> offsets = {0};

  bool scales() const { return factors != std::vector<float>{1}; }
  float factor(int64_t channel) const { return factors[channel % factors.size()]; }
  float offset(int64_t channel) const { return offsets[channel % offsets.size()]; }
};

// The Affine that an Elementwise node applies to its input at `position` before its clamp, if the
// other input is a suitable constant.
std::optional<Affine> AffineOf(const Graph& graph, const Node& node, size_t position);

}  // namespace inferry

#endif  // INFERRY_ENGINE_PASSES_AFFINE_H_
