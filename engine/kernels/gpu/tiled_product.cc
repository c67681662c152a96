// How tiled_conv.cl partitions a matrix product.

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/kernels/gpu/product.h"
#include "engine/kernels/gpu/support.h"

namespace inferry {
namespace {

// As in tile.cl.
constexpr int64_t kChunksInStep = 4;
constexpr int64_t kAcross = 8;
constexpr int64_t kVectorBytes = 16;

constexpr int64_t kFewestPixels = 16;
constexpr int64_t kMostSteps = 512;  // Per work-group. Bounds a launch's duration.

enum class Method { kPortable, kPtx, kTensorCores };

struct Tiling {
  Method method;
  int64_t rows;     // Pixels for each work-item: 4 or 8.
  int64_t columns;  // Output channels for each work-item: 2, 4 or 8.
};

// The steps per part of a split sum. Splitting spreads few blocks evenly over the cores, but takes
// one more launch. The costs are in steps, as timed on an H100.
int64_t ShareOf(int64_t steps, int64_t blocks, int64_t cores) {
  constexpr int64_t kMostParts = 32;
  const auto cost = [&](int64_t share) {
    const int64_t parts = CeilDiv(steps, share);
    const double per_core = std::max(static_cast<double>(CeilDiv(blocks * parts, cores)), 1.3);
    return per_core * static_cast<double>(share + (parts > 1 ? 7 : 4)) + (parts > 1 ? 8 : 0);
  };
  int64_t best = CeilDiv(steps, CeilDiv(steps, kMostSteps));
  for (int64_t parts = 2; parts <= kMostParts; ++parts) {
    const int64_t share = std::min(CeilDiv(steps, parts), kMostSteps);
    if (cost(share) < cost(best)) best = share;
  }
  return best;
}

bool AreFloats(OperandTypes operands) {
  return operands == OperandTypes::kFloats || operands == OperandTypes::kBoundedFloats;
}

class TiledProduct final : public Product {
 public:
  TiledProduct(const GpuTarget& target, const ProductShape& shape, Tiling tiling)
      : target_(target), shape_(shape), tiling_(tiling) {}

  // NVIDIA's driver keeps a few bytes for itself.
  bool FitsLocalMemory() const {
    const int64_t operands =
        stages() * (block_pixels() + block_channels()) * kChunksInStep * kVectorBytes;
    const int64_t sums = target_.group_size / 2 * (block_channels() + 8) * 4;
    return std::cmp_less(std::max(operands, sums), target_.local_memory_bytes);
  }

  SliceLayout Layout(int64_t taps) const override {
    return {.groups = shape_.groups,
            .slices = Slices(blocks_across() * block_channels()),
            .taps = taps,
            .depth = shape_.depth,
            .padded_depth = RoundUp(shape_.depth, per_chunk()),
            .interleave = per_chunk()};
  }

  int AddVariant(ProgramBuilder& program, Macros macros) const override {
    macros["IN_FP16"] = "0";
    AddGroupMacros(target_, macros);
    macros.insert({{"ROWS", absl::StrCat(tiling_.rows)},
                   {"COLUMNS", absl::StrCat(tiling_.columns)},
                   {"PER_CHUNK", absl::StrCat(per_chunk())},
                   {"STAGES", absl::StrCat(stages())},
                   {"USES_PTX", tiling_.method != Method::kPortable ? "1" : "0"},
                   {"ON_TENSOR_CORES", tiling_.method == Method::kTensorCores ? "1" : "0"},
                   {"IS_ASYNC", is_async() ? "1" : "0"}});
    return program.AddVariant("tiled_conv", std::move(macros));
  }

  std::vector<Step> Plan(Step step, const Sizes& sizes) const override {
    const int64_t blocks = CeilDiv(sizes.pixels, block_pixels()) * shape_.groups * blocks_across();
    const int64_t steps = CeilDiv(sizes.taps * CeilDiv(shape_.depth, per_chunk()), kChunksInStep);
    const int64_t share = ShareOf(steps, blocks, target_.cores);
    const int64_t parts = CeilDiv(steps, share);
    const int64_t vectors = sizes.pixels * shape_.groups * slices();
    if (parts > 1) step.scratch_bytes = sizes.scratch_start + parts * vectors * kVectorBytes;
    const auto stage = [&](bool is_finishing, int64_t units, int64_t unit_cost) {
      Step next = step;
      next.units = units;
      next.unit_cost = unit_cost;
      next.arguments.insert(
          next.arguments.end() - kGeometryFields,
          {ScratchArgument{sizes.scratch_start}, sizes.pixels, shape_.depth, sizes.header_slices,
           blocks_across(), parts, share, int64_t{is_finishing ? 1 : 0}});
      return next;
    };
    std::vector<Step> stages = {
        stage(false, blocks * parts * target_.group_size,
              std::min(share, steps) * kChunksInStep * tiling_.rows * (tiling_.columns + 2))};
    if (parts > 1) stages.push_back(stage(true, vectors, 2 * parts));
    return stages;
  }

 private:
  int64_t block_pixels() const { return target_.group_size / kAcross * tiling_.rows; }
  int64_t block_channels() const { return kAcross * tiling_.columns; }
  int64_t blocks_across() const { return CeilDiv(shape_.group_channels, block_channels()); }
  int64_t stages() const { return is_async() ? 3 : 2; }

  int64_t per_chunk() const {
    if (shape_.operands == OperandTypes::kBytes) return kBytesInChunk;
    return shape_.operands == OperandTypes::kFp16 && tiling_.method == Method::kTensorCores ? 8 : 4;
  }

  // An asynchronous copy converts nothing, pads only with zeros, and takes whole chunks. A stem
  // input may be channels-first.
  bool is_async() const {
    return tiling_.method != Method::kPortable && target_.has_tensor_cores() &&
           (AreFloats(shape_.operands) || per_chunk() == 8) && shape_.depth % per_chunk() == 0 &&
           shape_.depth > kFewChannels;
  }

  GpuTarget target_;
  ProductShape shape_;
  Tiling tiling_;
};

// The fastest first.
std::vector<Method> MethodsFor(const GpuTarget& target, OperandTypes operands) {
  constexpr int kFirstWithByteProducts = 61;
  const bool are_bytes = operands == OperandTypes::kBytes;
  const bool suit_tf32 =
      operands == OperandTypes::kBoundedFloats || operands == OperandTypes::kHalfWeights;
  std::vector<Method> methods;
  if (suit_tf32 ? target.has_fast_tf32()
                : target.has_tensor_cores() && (are_bytes || operands == OperandTypes::kFp16))
    methods.push_back(Method::kTensorCores);
  if (are_bytes ? target.compute_capability >= kFirstWithByteProducts
                : target.has_tensor_cores() && AreFloats(operands))
    methods.push_back(Method::kPtx);
  methods.push_back(Method::kPortable);
  return methods;
}

// The widest block that wastes few channels.
int64_t ColumnsFor(int64_t channels) {
  if (channels <= 2 * kAcross) return 2;
  return 6 * RoundUp(channels, 8 * kAcross) <= 7 * RoundUp(channels, 4 * kAcross) ? 8 : 4;
}

}  // namespace

std::vector<ProductPtr> TiledProductsFor(const GpuTarget& target, const ProductShape& shape) {
  if (target.uses_images || target.group_size % (kAcross * kAcross) != 0 ||
      (shape.pixels != kDynamic && shape.pixels < kFewestPixels && !target.has_tensor_cores()) ||
      (shape.groups > 1 && shape.group_channels < kAcross))
    return {};
  std::vector<ProductPtr> products;
  const auto add = [&](Tiling tiling) {
    auto product = std::make_shared<TiledProduct>(target, shape, tiling);
    if (product->FitsLocalMemory()) products.push_back(std::move(product));
  };
  // An Intel work-item has half the registers of other vendors'. Bytes need more registers where a
  // chip has to unpack them.
  const bool is_intel = target.vendor_id == kIntel;
  const bool may_unpack = shape.operands == OperandTypes::kBytes && target.compute_capability == 0;
  const bool has_few_pixels = shape.pixels != kDynamic && shape.pixels <= target.group_size / 2;
  const int64_t rows = is_intel || may_unpack || has_few_pixels ? 4 : 8;
  const int64_t columns = std::min<int64_t>(ColumnsFor(shape.group_channels), is_intel ? 4 : 8);
  for (const Method method : MethodsFor(target, shape.operands)) {
    const bool is_best = products.empty();
    add({method, rows, columns});
    if (!is_best) continue;
    add({method, rows == 8 ? 4 : 8, columns});
    if (columns > 2) add({method, rows, columns / 2});
  }
  return products;
}

}  // namespace inferry
