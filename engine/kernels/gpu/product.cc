#include "engine/kernels/gpu/product.h"

#include <algorithm>
#include <cmath>
#include <iterator>

namespace inferry {

OperandTypes OperandTypesOf(const GpuTarget& target, const Graph& graph, const Node& node) {
  const Value& input = graph.values[node.inputs[kDataInput]];
  const Value& weights = graph.values[node.inputs[kWeightsInput]];
  if (input.type().is_quantized()) {
    const bool is_symmetric = std::ranges::all_of(weights.quantization.zero_points,
                                                  [](int64_t zero) { return zero == 0; });
    return weights.dtype == DType::kInt8 && is_symmetric ? OperandTypes::kBytes
                                                         : OperandTypes::kOther;
  }
  if (weights.dtype == DType::kFloat16) {
    const bool is_planar = node.As<Conv>() != nullptr && node.As<Conv>()->reads_planes;
    return input.dtype == DType::kFloat16 && !is_planar ? OperandTypes::kFp16
                                                        : OperandTypes::kHalfWeights;
  }
  if (input.dtype != DType::kFloat32) return OperandTypes::kOther;
  // Only tensor cores need the bound, and finding it reads every weight.
  if (!target.has_fast_tf32()) return OperandTypes::kFloats;
  return std::ranges::all_of(weights.data->values<float>(),
                             [](float weight) { return std::abs(weight) <= 1024; })
             ? OperandTypes::kBoundedFloats
             : OperandTypes::kFloats;
}

std::vector<ProductPtr> ProductsFor(const GpuTarget& target, const ProductShape& shape) {
  std::vector<ProductPtr> products = TiledProductsFor(target, shape);
  std::ranges::move(DirectProductsFor(target, shape), std::back_inserter(products));
  return products;
}

}  // namespace inferry
