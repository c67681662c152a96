#ifndef INFERRY_ENGINE_KERNELS_GRID_PRODUCT_H_
#define INFERRY_ENGINE_KERNELS_GRID_PRODUCT_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/kernels/kernel.h"
#include "engine/kernels/program_builder.h"

namespace inferry {

// How conv.cl shares out a matrix product.
class Product {
 public:
  struct Tile {
    int64_t rows;     // Pixels.
    int64_t vectors;  // Slices of output channels.
    bool uses_local = false;
  };

  // The likeliest to be fastest first, and the plainest last. `pixels` may be kOpen.
  static std::vector<Tile> TilesFor(const GridTarget& target, int64_t group_channels,
                                    int64_t pixels);

  Product(const GridTarget& target, Tile tile, int64_t groups, int64_t group_channels,
          int64_t depth);

  // Of one group, as the weights are to be packed.
  int64_t slices() const { return blocks_across_ * block_x_ * tile_.vectors; }

  void AddMacros(Macros& macros) const;

  struct Sizes {
    int64_t pixels;
    int64_t taps;
    int64_t header_slices;
    size_t scratch_start = 0;
  };

  // `step` has a Layer and then a Geometry as its arguments.
  std::vector<Step> Plan(Step step, const Sizes& sizes) const;

 private:
  GridTarget target_;
  Tile tile_;
  int64_t groups_;
  int64_t depth_;
  int64_t block_x_;
  int64_t blocks_across_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_GRID_PRODUCT_H_
