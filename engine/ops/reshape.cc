#include "engine/ops/reshape.h"

#include <algorithm>
#include <cstdint>

#include "engine/core/status_macros.h"

namespace inferry {

void ShapeChange::Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const {
  std::ranges::copy(inputs[0].bytes(), outputs[0].mutable_bytes().begin());
}

absl::StatusOr<std::vector<Shape>> Reshape::InferShapes(absl::Span<const Shape> inputs) const {
  RETURN_IF_ERROR(CheckShape(target));
  if (std::ranges::count(target, kOpen) > 1) {
    return InvalidArgument("the target ", ToString(target), " has more than one size of -1");
  }
  Shape output = target;
  const int64_t count = ElementCount(inputs[0]);
  if (count == kOpen) return std::vector<Shape>{output};
  if (auto* rest = std::ranges::find(output, kOpen); rest != output.end()) {
    *rest = 1;
    *rest = count / ElementCount(output);
  }
  if (ElementCount(output) != count) {
    return InvalidArgument("shape ", ToString(inputs[0]), " cannot become ", ToString(target));
  }
  return std::vector<Shape>{output};
}

absl::StatusOr<std::vector<Shape>> Squeeze::InferShapes(absl::Span<const Shape> inputs) const {
  Shape output;
  for (size_t axis = 0; axis < inputs[0].size(); ++axis) {
    const int64_t size = inputs[0][axis];
    if (!axes[axis]) {
      output.push_back(size);
    } else if (size != 1 && size != kOpen) {
      return InvalidArgument("axis ", axis, " of shape ", ToString(inputs[0]), " must have size 1");
    }
  }
  return std::vector<Shape>{output};
}

}  // namespace inferry
