#include "engine/tensor/noise.h"

#include <algorithm>
#include <random>

#include "engine/tensor/element_type.h"

namespace inferry {

void FillWithNoise(Tensor& tensor) {
  std::minstd_rand generator;
  if (tensor.dtype() == DType::kFloat32 || tensor.dtype() == DType::kFloat16) {
    std::uniform_real_distribution<float> distribution;
    Tensor floats(DType::kFloat32, tensor.shape());
    for (float& value : floats.mutable_values<float>()) value = distribution(generator);
    StoreFloats(floats, {}, tensor);
  } else if (SizeOf(tensor.dtype()) == 1 || tensor.dtype() == DType::kInt16) {
    std::uniform_int_distribution<int> distribution(0, tensor.dtype() == DType::kBool ? 1 : 255);
    for (std::byte& value : tensor.mutable_bytes())
      value = static_cast<std::byte>(distribution(generator));
  } else if (IsIntegral(tensor.dtype())) {
    // Any table has an entry 1, and a mask of zeros would let attention skip its work.
    Tensor ones(DType::kInt64, tensor.shape());
    std::ranges::fill(ones.mutable_values<int64_t>(), 1);
    StoreIntegers(ones, tensor);
  }
}

}  // namespace inferry
