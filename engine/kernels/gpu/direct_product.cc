// How conv.cl partitions a matrix product.

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/kernels/gpu/product.h"
#include "engine/kernels/gpu/support.h"

namespace inferry {
namespace {

constexpr int64_t kBlockX = 8;
constexpr int64_t kBlockY = 16;
constexpr int64_t kVectorBytes = 16;
// With its inner loops, a work-item stays under llvmpipe's 65,535 loop iterations.
constexpr int64_t kMostSteps = 1024;
constexpr int64_t kFewestSteps = 32;
constexpr int64_t kWorkItemsPerCore = 512;

// The piece size that covers `count` with the fewest equal pieces of at most `most`.
int64_t EvenPiece(int64_t count, int64_t most) { return CeilDiv(count, CeilDiv(count, most)); }

class DirectProduct final : public Product {
 public:
  // A work-item takes `rows` pixels by `vectors` slices of output channels.
  DirectProduct(const GpuTarget& target, const ProductShape& shape, int64_t rows, int64_t vectors)
      : cores_(target.cores), shape_(shape), rows_(rows), vectors_(vectors) {
    const int64_t columns = CeilDiv(Slices(shape.group_channels), vectors);
    block_x_ = EvenPiece(columns, kBlockX);
    blocks_across_ = CeilDiv(columns, block_x_);
  }

  SliceLayout Layout(int64_t taps) const override {
    return {shape_.groups, blocks_across_ * block_x_ * vectors_, taps, shape_.depth,
            RoundUp(shape_.depth, GpuTarget::kLanes)};
  }

  int AddVariant(ProgramBuilder& program, Macros macros) const override {
    macros["ROWS"] = absl::StrCat(rows_);
    macros["VECS"] = absl::StrCat(vectors_);
    if (rows_ == 1) macros["IN_FP16"] = "0";  // The simplest candidate is the fallback.
    return program.AddVariant("conv", std::move(macros));
  }

  std::vector<Step> Plan(Step step, const Sizes& sizes) const override {
    const int64_t tiles = CeilDiv(sizes.pixels, rows_);
    const int64_t block_y = EvenPiece(tiles, kBlockY);
    const int64_t results = RoundUp(tiles, block_y) * shape_.groups * blocks_across_ * block_x_;
    step.arguments.insert(
        step.arguments.end() - kGeometryFields,
        {sizes.pixels, shape_.depth, sizes.header_slices, block_x_, block_y, blocks_across_});
    // Few results would leave cores idle, so their sums are split too, at the cost of a launch.
    const int64_t steps = sizes.taps * Slices(shape_.depth);
    const int64_t parts = std::min(cores_ * kWorkItemsPerCore / results, steps / kFewestSteps);
    const int64_t sums = rows_ * vectors_;
    return FoldInStages(
        step, {.results = results,
               .members = steps,
               .member_cost = 4 * (sums + vectors_) + rows_,
               .partial_bytes = static_cast<size_t>(sums * kVectorBytes),
               .first_share = std::min(parts >= 4 ? CeilDiv(steps, parts) : steps, kMostSteps),
               .scratch_start = sizes.scratch_start});
  }

 private:
  int64_t cores_;
  ProductShape shape_;
  int64_t rows_;
  int64_t vectors_;
  int64_t block_x_;
  int64_t blocks_across_;
};

}  // namespace

std::vector<ProductPtr> DirectProductsFor(const GpuTarget& target, const ProductShape& shape) {
  std::vector<ProductPtr> products;
  for (const auto& [rows, vectors] : {std::pair(4, 2), {4, 1}, {2, 2}, {1, 1}}) {
    if (vectors <= Slices(shape.group_channels) &&
        (rows == 1 || shape.pixels == kDynamic || shape.pixels >= 4))
      products.push_back(std::make_shared<DirectProduct>(target, shape, rows, vectors));
  }
  return products;
}

}  // namespace inferry
