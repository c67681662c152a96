#ifndef INFERRY_ENGINE_TENSOR_NPY_H_
#define INFERRY_ENGINE_TENSOR_NPY_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// Reads NumPy's .npy format, versions 1 to 3, in either byte order and either axis order.
// With kBorrow, the tensor may point into `file`, so it must not outlive it or be modified.
enum class NpyMemory { kOwn, kBorrow };
absl::StatusOr<Tensor> ParseNpy(absl::string_view file, NpyMemory memory = NpyMemory::kOwn);

std::string SerializeNpy(const Tensor& tensor);

}  // namespace inferry

#endif  // INFERRY_ENGINE_TENSOR_NPY_H_
