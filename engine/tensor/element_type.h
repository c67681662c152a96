#ifndef INFERRY_ENGINE_TENSOR_ELEMENT_TYPE_H_
#define INFERRY_ENGINE_TENSOR_ELEMENT_TYPE_H_

#include <cstdint>
#include <vector>

#include "engine/tensor/dtype.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// A stored q means scale * (q - zero_point). Per-axis entries run along `axis`. With a
// `block_size`, each row of a matrix has one entry for so many elements, and one for the rest.
struct Quantization {
  std::vector<float> scales;  // Empty if not quantized.
  std::vector<int64_t> zero_points;
  int axis = 0;
  int64_t block_size = 0;

  bool operator==(const Quantization&) const = default;
};

// How a tensor's numbers are stored.
struct ElementType {
  DType dtype = DType::kFloat32;
  Quantization quantization;

  bool is_quantized() const { return !quantization.scales.empty(); }
  bool is_per_axis() const { return quantization.scales.size() > 1; }
  // Per-tensor quantized INT8 or UINT8.
  bool is_8_bit() const { return quantization.scales.size() == 1 && SizeOf(dtype) == 1; }
  // Unquantized integers and bools.
  bool is_integer() const { return !is_quantized() && IsIntegral(dtype); }

  float scale() const { return is_quantized() ? quantization.scales[0] : 1; }
  int64_t zero_point() const { return is_quantized() ? quantization.zero_points[0] : 0; }

  bool operator==(const ElementType&) const = default;
};

// Rounds to the nearest quantized value, with ties away from zero.
int64_t Quantize(float real, const ElementType& type);

// Converts or dequantizes to FP32. An FP32 tensor is returned as it is.
Tensor ToFloats(const Tensor& tensor, const Quantization& quantization = {});
// Converts unquantized integers or bools to INT64.
Tensor ToIntegers(const Tensor& tensor);

// Makes a list or a scalar from integers.
Tensor IntegerTensor(DType dtype, const Shape& shape, absl::Span<const int64_t> values);

// Convert any non-complex type to doubles and back. Integers saturate.
std::vector<double> ToDoubles(const Tensor& tensor);
Tensor FromDoubles(DType dtype, const Shape& shape, absl::Span<const double> values);

// Quantized types round and saturate. Integer types truncate a float, and keep the low bits of an
// integer. A bool is true for any non-zero number.
void StoreFloats(const Tensor& floats, const Quantization& quantization, Tensor& destination);
void StoreIntegers(const Tensor& integers, Tensor& destination);

// Calls `visit` with a zero of the C++ type that holds `dtype`, unless that is FP16 or complex.
template <typename Visit>
void VisitNumberType(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::kFloat32:
      return visit(float{});
    case DType::kFloat64:
      return visit(double{});
    case DType::kInt8:
      return visit(int8_t{});
    case DType::kInt16:
      return visit(int16_t{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kInt64:
      return visit(int64_t{});
    case DType::kBool:
    case DType::kUint8:
      return visit(uint8_t{});
    case DType::kUint16:
      return visit(uint16_t{});
    case DType::kUint32:
      return visit(uint32_t{});
    case DType::kUint64:
      return visit(uint64_t{});
    case DType::kFloat16:
    case DType::kComplex64:
      return;
  }
}

}  // namespace inferry

#endif  // INFERRY_ENGINE_TENSOR_ELEMENT_TYPE_H_
