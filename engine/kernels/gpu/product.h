#ifndef INFERRY_ENGINE_KERNELS_GPU_PRODUCT_H_
#define INFERRY_ENGINE_KERNELS_GPU_PRODUCT_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "engine/kernels/gpu/packing.h"
#include "engine/kernels/kernel.h"
#include "engine/kernels/program_builder.h"

namespace inferry {

// The types of a layer's input and weights, which decide the product kernels that apply.
enum class OperandTypes {
  kFloats,         // Both FP32.
  kBoundedFloats,  // The same, with weights that ptx.cl can split into TF32 parts.
  kFp16,           // Both FP16.
  kBytes,          // Quantized, with signed weights whose zero point is 0.
  kHalfWeights,    // FP16 weights, with an FP32 or channels-first input.
  kOther,
};

// Of a Conv or a Dense with constant weights.
OperandTypes OperandTypesOf(const GpuTarget& target, const Graph& graph, const Node& node);

struct ProductShape {
  int64_t groups;
  int64_t group_channels;
  int64_t depth;
  int64_t pixels;  // Of one item. It may be kDynamic.
  OperandTypes operands;
};

// One tuning candidate for computing a layer as a matrix product.
class Product {
 public:
  struct Sizes {
    int64_t pixels;
    int64_t taps;
    int64_t header_slices;
    size_t scratch_start = 0;
  };

  virtual ~Product() = default;

  virtual SliceLayout Layout(int64_t taps) const = 0;
  // Of one group, as the weights are packed.
  int64_t slices() const { return Layout(1).slices; }

  // `macros` are those of layer.cl and patch.cl, and IS_BARE.
  virtual int AddVariant(ProgramBuilder& program, Macros macros) const = 0;

  // `step` has a Layer and then a Geometry as its arguments.
  virtual std::vector<Step> Plan(Step step, const Sizes& sizes) const = 0;

 protected:
  static constexpr int64_t kGeometryFields = 12;
};

using ProductPtr = std::shared_ptr<const Product>;

// Best estimate first, simplest last.
std::vector<ProductPtr> ProductsFor(const GpuTarget& target, const ProductShape& shape);

// The two parts of ProductsFor: the candidates of tiled_conv.cl, if any, and those of conv.cl.
std::vector<ProductPtr> TiledProductsFor(const GpuTarget& target, const ProductShape& shape);
std::vector<ProductPtr> DirectProductsFor(const GpuTarget& target, const ProductShape& shape);

}  // namespace inferry

#endif  // INFERRY_ENGINE_KERNELS_GPU_PRODUCT_H_
