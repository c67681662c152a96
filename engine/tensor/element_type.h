#ifndef INFERRY_ENGINE_TENSOR_ELEMENT_TYPE_H_
#define INFERRY_ENGINE_TENSOR_ELEMENT_TYPE_H_

#include <cstdint>
#include <vector>

#include "engine/tensor/dtype.h"
#include "engine/tensor/tensor.h"

namespace inferry {

// A stored q stands for scale * (q - zero_point). Several entries run along `axis`.
struct Quantization {
  std::vector<float> scales;  // Empty for plain numbers.
  std::vector<int64_t> zero_points;
  int axis = 0;

  bool operator==(const Quantization&) const = default;
};

// How a tensor's numbers are stored.
struct ElementType {
  DType dtype = DType::kFloat32;
  Quantization quantization;

  bool is_quantized() const { return !quantization.scales.empty(); }
  bool is_per_axis() const { return quantization.scales.size() > 1; }
  // Quantized as a whole, in a signed or an unsigned byte.
  bool is_8_bit() const { return quantization.scales.size() == 1 && SizeOf(dtype) == 1; }
  // Plain integers and bools.
  bool is_integer() const { return !is_quantized() && IsIntegral(dtype); }

  float scale() const { return is_quantized() ? quantization.scales[0] : 1; }
  int64_t zero_point() const { return is_quantized() ? quantization.zero_points[0] : 0; }

  bool operator==(const ElementType&) const = default;
};

// The nearest value that a quantized type stores, with halves rounded away from zero.
int64_t Quantize(float real, const ElementType& type);

// The numbers that a tensor stands for, as FP32. An FP32 tensor is returned as it is.
Tensor ToFloats(const Tensor& tensor, const Quantization& quantization = {});
// Plain integers or bools, as INT64.
Tensor ToIntegers(const Tensor& tensor);

// A list of whole numbers, or one without an axis, as a tensor.
Tensor IntegerTensor(DType dtype, const Shape& shape, absl::Span<const int64_t> values);

// Every element, of any real type, as a double, and the reverse. Integers saturate.
std::vector<double> ToDoubles(const Tensor& tensor);
Tensor FromDoubles(DType dtype, const Shape& shape, absl::Span<const double> values);

// Quantized types round and saturate. Plain integers drop the fraction of a real, and keep the low
// bits of a whole number. A bool is whether the number is not zero.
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
