#include "engine/tensor/element_type.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

namespace inferry {
namespace {

float HalfToFloat(uint16_t bits) {
  const int exponent = bits >> 10 & 0x1f;
  const auto fraction = static_cast<float>(bits & 0x3ff);
  float magnitude =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 0x1f) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

// Rounds to nearest, ties to even.
uint16_t FloatToHalf(float value) {
  const uint16_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
  if (std::isnan(value)) return sign | 0x7e00;
  const float magnitude = std::abs(value);
  if (magnitude >= 65520) return sign | 0x7c00;
  const int exponent = magnitude < 0x1p-14F ? -14 : std::ilogb(magnitude);
  // The mantissa's leading 1 carries into the exponent.
  const auto steps = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
  return sign | (((exponent + 14) << 10) + steps);
}

// Truncates and saturates. NaN becomes 0.
template <typename T>
T Saturate(double value) {
  if constexpr (std::is_integral_v<T>) {
    if (std::isnan(value)) return 0;
    if (value <= static_cast<double>(std::numeric_limits<T>::min()))
      return std::numeric_limits<T>::min();
    if (value >= static_cast<double>(std::numeric_limits<T>::max()))
      return std::numeric_limits<T>::max();
  }
  return static_cast<T>(value);
}

// Ties go to even, as in the kernels and in ONNX.
double Steps(float real, const Quantization& quantization) {
  return std::nearbyint(real / quantization.scales[0]) +
         static_cast<double>(quantization.zero_points[0]);
}

}  // namespace

int64_t Quantize(float real, const ElementType& type) {
  const double steps = std::round(real / type.scale()) + static_cast<double>(type.zero_point());
  int64_t result = 0;
  VisitNumberType(type.dtype, [&]<typename T>(T) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8_t is a number here.
    result = static_cast<int64_t>(Saturate<T>(steps));
  });
  return result;
}

Tensor ToFloats(const Tensor& tensor, const Quantization& quantization) {
  if (tensor.dtype() == DType::kFloat32) return tensor;
  Tensor result(DType::kFloat32, tensor.shape());
  const absl::Span<float> floats = result.mutable_values<float>();
  if (tensor.dtype() == DType::kFloat16)
    std::ranges::transform(tensor.values<uint16_t>(), floats.begin(), HalfToFloat);
  const size_t channels = quantization.scales.size();
  const size_t line =
      channels > 1
          ? ElementCount(absl::MakeConstSpan(tensor.shape()).subspan(quantization.axis + 1))
          : floats.size();
  const size_t run = quantization.block_size > 0 ? quantization.block_size : line;
  VisitNumberType(tensor.dtype(), [&]<typename T>(T) {
    const absl::Span<const T> stored = tensor.values<T>();
    for (size_t i = 0, entry = 0; i < floats.size(); ++entry) {
      const double scale = channels == 0 ? 1 : quantization.scales[entry % channels];
      const double zero =
          channels == 0 ? 0 : static_cast<double>(quantization.zero_points[entry % channels]);
      for (const size_t end = i + std::min(run, line - i % line); i < end; ++i)
        floats[i] = static_cast<float>(scale * (static_cast<double>(stored[i]) - zero));
    }
  });
  return result;
}

Tensor ToIntegers(const Tensor& tensor) {
  Tensor result(DType::kInt64, tensor.shape());
  VisitNumberType(tensor.dtype(), [&]<typename T>(T) {
    std::ranges::transform(tensor.values<T>(), result.mutable_values<int64_t>().begin(),
                           [](T value) { return static_cast<int64_t>(value); });
  });
  return result;
}

Tensor IntegerTensor(DType dtype, const Shape& shape, absl::Span<const int64_t> values) {
  Tensor integers(DType::kInt64, shape);
  std::ranges::copy(values, integers.mutable_values<int64_t>().begin());
  Tensor result(dtype, shape);
  StoreIntegers(integers, result);
  return result;
}

std::vector<double> ToDoubles(const Tensor& tensor) {
  std::vector<double> values;
  const Tensor numbers = tensor.dtype() == DType::kFloat16 ? ToFloats(tensor) : tensor;
  VisitNumberType(numbers.dtype(), [&]<typename T>(T) {
    values.assign(numbers.values<T>().begin(), numbers.values<T>().end());
  });
  return values;
}

Tensor FromDoubles(DType dtype, const Shape& shape, absl::Span<const double> values) {
  Tensor result(dtype, shape);
  if (dtype == DType::kFloat16)
    std::ranges::transform(values, result.mutable_values<uint16_t>().begin(), FloatToHalf);
  VisitNumberType(dtype, [&]<typename T>(T) {
    std::ranges::transform(values, result.mutable_values<T>().begin(), Saturate<T>);
  });
  return result;
}

void StoreFloats(const Tensor& floats, const Quantization& quantization, Tensor& destination) {
  if (destination.dtype() == DType::kFloat16) {
    std::ranges::transform(floats.values<float>(), destination.mutable_values<uint16_t>().begin(),
                           FloatToHalf);
  }
  VisitNumberType(destination.dtype(), [&]<typename T>(T) {
    std::ranges::transform(floats.values<float>(), destination.mutable_values<T>().begin(),
                           [&](float real) -> T {
                             if (destination.dtype() == DType::kBool) return real != 0;
                             if (!quantization.scales.empty())
                               return Saturate<T>(Steps(real, quantization));
                             if constexpr (std::is_same_v<T, uint64_t>) return Saturate<T>(real);
                             if constexpr (std::is_integral_v<T>)
                               return static_cast<T>(Saturate<int64_t>(real));
                             return static_cast<T>(real);
                           });
  });
}

void StoreIntegers(const Tensor& integers, Tensor& destination) {
  VisitNumberType(destination.dtype(), [&]<typename T>(T) {
    std::ranges::transform(
        integers.values<int64_t>(), destination.mutable_values<T>().begin(), [&](int64_t whole) {
          return static_cast<T>(destination.dtype() == DType::kBool ? int64_t{whole != 0} : whole);
        });
  });
}

}  // namespace inferry
