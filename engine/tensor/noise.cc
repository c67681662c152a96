#include "engine/tensor/noise.h"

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
  }
}

}  // namespace inferry
