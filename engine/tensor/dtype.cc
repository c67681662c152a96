#include "engine/tensor/dtype.h"

namespace inferry {
namespace {

struct DTypeInfo {
  DType dtype;
  size_t size;
  const char* name;
  const char* numpy_code;
};

// In the enum's order.
constexpr DTypeInfo kDTypes[] = {
    {DType::kFloat32, 4, "FP32", "f4"},        {DType::kFloat16, 2, "FP16", "f2"},
    {DType::kFloat64, 8, "FP64", "f8"},        {DType::kInt8, 1, "INT8", "i1"},
    {DType::kInt16, 2, "INT16", "i2"},         {DType::kInt32, 4, "INT32", "i4"},
    {DType::kInt64, 8, "INT64", "i8"},         {DType::kUint8, 1, "UINT8", "u1"},
    {DType::kUint16, 2, "UINT16", "u2"},       {DType::kUint32, 4, "UINT32", "u4"},
    {DType::kUint64, 8, "UINT64", "u8"},       {DType::kBool, 1, "BOOL", "b1"},
    {DType::kComplex64, 8, "COMPLEX64", "c8"},
};

const DTypeInfo& InfoOf(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }

}  // namespace

size_t SizeOf(DType dtype) { return InfoOf(dtype).size; }
absl::string_view NameOf(DType dtype) { return InfoOf(dtype).name; }
absl::string_view NumpyCodeOf(DType dtype) { return InfoOf(dtype).numpy_code; }

std::optional<DType> DTypeFromName(absl::string_view name) {
  for (const DTypeInfo& info : kDTypes) {
    if (name == info.name) return info.dtype;
  }
  return std::nullopt;
}

std::optional<DType> DTypeFromNumpyCode(absl::string_view code) {
  for (const DTypeInfo& info : kDTypes) {
    if (code == info.numpy_code) return info.dtype;
  }
  return std::nullopt;
}

}  // namespace inferry
