#include "clients/cli/tensors.h"

#include <cstdint>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"

namespace inferry {
namespace {

template <typename T>
std::vector<double> Widen(const Tensor& tensor) {
  return {tensor.values<T>().begin(), tensor.values<T>().end()};
}

}  // namespace

absl::StatusOr<std::vector<Shape>> ParseShapes(absl::Span<const std::string> texts,
                                               absl::Span<const TensorSpec> inputs) {
  if (texts.size() != inputs.size()) {
    return InvalidArgument("--shape is given ", texts.size(),
                           " times; give it once for each input: ", QuotedNames(inputs));
  }
  std::vector<Shape> shapes;
  for (const std::string& text : texts) {
    Shape& shape = shapes.emplace_back();
    for (const absl::string_view size : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
      if (!absl::SimpleAtoi(size, &shape.emplace_back()) || shape.back() < 1) {
        return InvalidArgument("--shape has the size ", Quoted(size),
                               "; sizes are whole numbers from 1");
      }
    }
    RETURN_IF_ERROR(CheckShape(shape));
  }
  return shapes;
}

void FillWithNoise(Tensor& tensor) {
  if (tensor.dtype() != DType::kFloat32) return;
  std::minstd_rand generator;
  std::uniform_real_distribution<float> distribution;
  for (float& value : tensor.mutable_values<float>()) value = distribution(generator);
}

std::vector<double> ToDoubles(const Tensor& tensor) {
  switch (tensor.dtype()) {
    case DType::kFloat32:
      return Widen<float>(tensor);
    case DType::kFloat64:
      return Widen<double>(tensor);
    case DType::kInt8:
      return Widen<int8_t>(tensor);
    case DType::kInt16:
      return Widen<int16_t>(tensor);
    case DType::kInt32:
      return Widen<int32_t>(tensor);
    case DType::kInt64:
      return Widen<int64_t>(tensor);
    case DType::kBool:
    case DType::kUint8:
      return Widen<uint8_t>(tensor);
    case DType::kUint16:
      return Widen<uint16_t>(tensor);
    case DType::kUint32:
      return Widen<uint32_t>(tensor);
    case DType::kUint64:
      return Widen<uint64_t>(tensor);
    case DType::kFloat16:
      break;
  }
  return {};
}

}  // namespace inferry
