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
// `per_word` is as in PackingOptions.
std::vector<CpuTile> TilesFor(const CpuTarget& target, int64_t channels, int64_t pixels,
                              int64_t per_word = 1);

// The size of a private staging buffer for rows of `words`: at least one tile. It is a macro, so a
// power of two keeps the variants few.
int64_t StageWords(int64_t words, CpuTile tile);

// Adds ROWS, VECS, LAST_VECS and FEW_ROWS.
void AddTileMacros(const CpuTarget& target, CpuTile tile, int64_t channels, int64_t pixels,
                   Macros& macros);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_CPU_TILE_H_
