#include "engine/ops/ranking.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <functional>
#include <numeric>

#include "engine/base/status_macros.h"

namespace inferry {
namespace {

bool CanRank(DType dtype) { return dtype == DType::kFloat32 || IsIntegral(dtype); }

// Integer sort keys in the values' order, well-defined for NaNs too.
Tensor Keys(const Tensor& tensor) {
  if (tensor.dtype() != DType::kFloat32) return ToIntegers(tensor);
  Tensor keys(DType::kInt64, tensor.shape());
  std::ranges::transform(tensor.values<float>(), keys.mutable_values<int64_t>().begin(),
                         [](float value) {
                           const auto bits = std::bit_cast<int32_t>(value);
                           return bits < 0 ? -(bits & 0x7fffffff) : bits;
                         });
  return keys;
}

}  // namespace

absl::StatusOr<std::vector<Shape>> ArgExtreme::InferShapes(absl::Span<const Shape> inputs) const {
  Shape output = inputs[0];
  output.erase(output.begin() + axis);
  return One(output);
}

bool ArgExtreme::TakesTypes(absl::Span<const DType> inputs, absl::Span<const DType> outputs) const {
  return CanRank(inputs[0]) && (outputs[0] == DType::kInt32 || outputs[0] == DType::kInt64);
}

void ArgExtreme::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const Tensor keys = Keys(inputs[0]);
  const int64_t length = keys.shape()[axis];
  const int64_t stride = ElementCount(absl::MakeConstSpan(keys.shape()).subspan(axis + 1));
  Tensor indices(DType::kInt64, outputs[0].shape());
  int64_t line = 0;
  for (int64_t& best : indices.mutable_values<int64_t>()) {
    const int64_t* key =
        keys.values<int64_t>().data() + line / stride * length * stride + line % stride;
    for (int64_t i = 1; i < length; ++i) {
      if (largest ? key[i * stride] > key[best * stride] : key[i * stride] < key[best * stride])
        best = i;
    }
    ++line;
  }
  StoreIntegers(indices, outputs[0]);
}

absl::StatusOr<std::vector<Shape>> TopIndices::InferShapes(absl::Span<const Shape> inputs) const {
  Shape output = inputs[0];
  if (output.empty() ||
      (k != kUnknown && (k < 0 || (output.back() != kDynamic && k > output.back())))) {
    return InvalidArgument("shape ", ToString(output), " has no ", k,
                           " largest values along its last axis");
  }
  output.back() = k == kUnknown ? kDynamic : k;
  return One(output);
}

bool TopIndices::TakesTypes(absl::Span<const DType> inputs, absl::Span<const DType> outputs) const {
  return CanRank(inputs[0]) && outputs[0] == DType::kInt32;
}

void TopIndices::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  const Tensor keys = Keys(inputs[0]);
  const absl::Span<const int64_t> key = keys.values<int64_t>();
  std::vector<int32_t> order(keys.shape().back());
  int32_t* output = outputs[0].mutable_values<int32_t>().data();
  for (size_t start = 0; start < key.size(); start += order.size()) {
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater<>(), [&](int32_t i) { return key[start + i]; });
    output = std::copy_n(order.begin(), k, output);
  }
}

}  // namespace inferry
