#ifndef INFERRY_ENGINE_KERNELS_CPU_TILE_H_
#define INFERRY_ENGINE_KERNELS_CPU_TILE_H_

#include <cstdint>
#include <vector>

#include "engine/kernels/kernel.h"
#include "engine/kernels/program_builder.h"

namespace inferry {

// A matrix product's register tile: pixels by vectors of output channels.
struct CpuTile {
  int64_t rows;
  int64_t vectors;

  int64_t PanelsFor(int64_t channels, const CpuTarget& target) const {
    return CeilDiv(channels, vectors * target.lanes);
  }
};

// The tiles that suit a number of channels, best estimate first. `pixels` may be kDynamic.
std::vector<CpuTile> TilesFor(const CpuTarget& target, int64_t channels, int64_t pixels);

// Adds ROWS, VECS, LAST_VECS and FEW_ROWS.
void AddTileMacros(const CpuTarget& target, CpuTile tile, int64_t channels, int64_t pixels,
                   Macros& macros);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_CPU_TILE_H_
