#include "engine/kernels/grid/product.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "engine/kernels/grid/support.h"

namespace inferry {
namespace {

// As in conv.cl.
constexpr int64_t kBlockX = 8;
constexpr int64_t kGeometryFields = 12;
constexpr int64_t kVectorBytes = 16;

constexpr int64_t kBlockY = 16;
// With its inner loops, a work-item stays under llvmpipe's 65,535 turns.
constexpr int64_t kMostSteps = 1024;
constexpr int64_t kFewestSteps = 32;
constexpr int64_t kWorkItemsPerCore = 512;

// As few pieces of at most `most` as cover `count`, all of one size.
int64_t EvenPiece(int64_t count, int64_t most) { return CeilDiv(count, CeilDiv(count, most)); }

uint64_t LocalBytes(const GridTarget& target, Product::Tile tile) {
  return (target.group_size / kBlockX * tile.rows * (kBlockX + 1) +
          kBlockX * 4 * kBlockX * tile.vectors) *
         kVectorBytes;
}

}  // namespace

std::vector<Product::Tile> Product::TilesFor(const GridTarget& target, int64_t group_channels,
                                             int64_t pixels) {
  const int64_t slices = Slices(group_channels);
  std::vector<Tile> tiles;
  if (pixels == kOpen || pixels >= 4) {
    // Only where most of a work-group has something to do.
    const Tile staged = {4, slices % (2 * kBlockX) == 0 || slices > 8 * kBlockX ? 2 : 1, true};
    if (target.group_size % kBlockX == 0 && target.group_size >= 4 * kBlockX &&
        LocalBytes(target, staged) <= target.local_memory_bytes && slices >= 6 &&
        (pixels == kOpen || pixels >= 32))
      tiles.push_back(staged);
    if (slices > 1) tiles.push_back({4, 2});
    tiles.push_back({4, 1});
    if (slices > 1) tiles.push_back({2, 2});
  }
  tiles.push_back({1, 1});
  return tiles;
}

Product::Product(const GridTarget& target, Tile tile, int64_t groups, int64_t group_channels,
                 int64_t depth)
    : target_(target), tile_(tile), groups_(groups), depth_(depth) {
  const int64_t columns = CeilDiv(Slices(group_channels), tile.vectors);
  block_x_ = tile.uses_local ? kBlockX : EvenPiece(columns, kBlockX);
  blocks_across_ = CeilDiv(columns, block_x_);
}

void Product::AddMacros(Macros& macros) const {
  macros["ROWS"] = absl::StrCat(tile_.rows);
  macros["VECS"] = absl::StrCat(tile_.vectors);
  macros["USES_LOCAL"] = tile_.uses_local ? "1" : "0";
  if (tile_.uses_local) macros["GROUP_SIZE"] = absl::StrCat(target_.group_size);
}

std::vector<Step> Product::Plan(Step step, const Sizes& sizes) const {
  const int64_t tiles = CeilDiv(sizes.pixels, tile_.rows);
  const int64_t block_y =
      tile_.uses_local ? target_.group_size / kBlockX : EvenPiece(tiles, kBlockY);
  const int64_t results = RoundUp(tiles, block_y) * groups_ * blocks_across_ * block_x_;
  step.arguments.insert(
      step.arguments.end() - kGeometryFields,
      {sizes.pixels, depth_, sizes.header_slices, block_x_, block_y, blocks_across_});
  // Few results would leave cores idle, so their sums are shared out too. That takes a launch.
  const int64_t steps = sizes.taps * Slices(depth_);
  const int64_t parts = std::min(target_.cores * kWorkItemsPerCore / results, steps / kFewestSteps);
  const int64_t sums = tile_.rows * tile_.vectors;
  return FoldInStages(
      step, {.results = results,
             .members = steps,
             .member_cost = 4 * (sums + tile_.vectors) + tile_.rows,
             .partial_bytes = static_cast<size_t>(sums * kVectorBytes),
             .first_share = std::min(parts >= 4 ? CeilDiv(steps, parts) : steps, kMostSteps),
             .scratch_start = sizes.scratch_start});
}

}  // namespace inferry
