#ifndef INFERRY_ENGINE_KERNELS_CPU_STAGED_PRODUCT_H_
#define INFERRY_ENGINE_KERNELS_CPU_STAGED_PRODUCT_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/kernels/cpu/tile.h"
#include "engine/kernels/weighted.h"

namespace inferry {

// The host side of staged.cl: a Conv or a Dense whose input is transformed block by block into each
// core's scratch memory, and multiplied from there.
class StagedProduct final : public WeightedKernel {
 public:
  struct Stage {
    CpuTile tile;
    int64_t row_bytes;  // What a pixel takes in the stage.
    int64_t row_cost;   // In vector operations, for one vector of channels.
    // The last two arguments: constants, or else a DynamicLayer's scales and zero points.
    std::optional<PooledConstant> factors;
  };

  StagedProduct(const Parts& parts, const CpuTarget& target, const Stage& stage)
      : WeightedKernel(parts), groups_(parts.groups), target_(target), stage_(stage) {}

  std::vector<Step> Plan(const Node& node, const MemoryPlan& plan) const override;

 private:
  int64_t BlockPixels(int64_t pixels, int64_t panels) const;

  int64_t groups_;
  CpuTarget target_;
  Stage stage_;
};

// What staged.cl and its epilogue need.
Macros StagedMacros(const CpuTarget& target, const Graph& graph, const Node& layer, CpuTile tile);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_CPU_STAGED_PRODUCT_H_
