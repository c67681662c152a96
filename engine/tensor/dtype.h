#ifndef INFERRY_ENGINE_TENSOR_DTYPE_H_
#define INFERRY_ENGINE_TENSOR_DTYPE_H_

#include <cstddef>
#include <optional>

#include "absl/strings/string_view.h"

namespace inferry {

enum class DType {
  kFloat32,
  kFloat16,
  kFloat64,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kBool,
  kComplex64,  // Inside a graph only.
};

// Whether it is an integer type or bool.
inline bool IsIntegral(DType dtype) { return dtype >= DType::kInt8 && dtype <= DType::kBool; }

size_t SizeOf(DType dtype);

// The inference protocol's name, such as "FP32".
absl::string_view NameOf(DType dtype);
std::optional<DType> DTypeFromName(absl::string_view name);

// NumPy's code without the byte order, such as "f4".
absl::string_view NumpyCodeOf(DType dtype);
std::optional<DType> DTypeFromNumpyCode(absl::string_view code);

}  // namespace inferry

#endif  // INFERRY_ENGINE_TENSOR_DTYPE_H_
