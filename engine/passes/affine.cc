#include "engine/passes/affine.h"

#include <cmath>

#include "engine/ops/elementwise.h"

namespace inferry {

std::optional<Affine> AffineOf(const Graph& graph, const Node& node, size_t position) {
  const ScalarFunction* function = node.As<Elementwise>()->function;
  if (function == &kIdentity) return Affine();
  if (function->arity != 2) return std::nullopt;
  const Value& constant = graph.values[node.inputs[1 - position]];
  const Shape& shape = graph.values[node.inputs[position]].shape;
  const int64_t count = ElementCount(constant.shape);
  if (!constant.is_constant || constant.dtype != DType::kFloat32 ||
      constant.shape.size() > shape.size() ||
      (count != 1 && (count != constant.shape.back() || count != shape.back())))
    return std::nullopt;
  std::vector<float> numbers(constant.data->values<float>().begin(),
                             constant.data->values<float>().end());
  const bool is_inverse = position == 0 && (function == &kSubtract || function == &kDivide);
  for (float& number : numbers) {
    if (is_inverse) number = function == &kDivide ? 1 / number : -number;
    if (!std::isfinite(number)) return std::nullopt;
  }
  if (function == &kAdd || (is_inverse && function == &kSubtract))
    return Affine{.offsets = numbers};
  if (function == &kMultiply || is_inverse) return Affine{.factors = numbers};
  return std::nullopt;
}

}  // namespace inferry
