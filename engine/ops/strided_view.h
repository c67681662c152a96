#ifndef INFERRY_ENGINE_OPS_STRIDED_VIEW_H_
#define INFERRY_ENGINE_OPS_STRIDED_VIEW_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/graph/operator.h"

namespace inferry {

// Transpose, Slice and ShapeChange operators, applied in turn by a kernel's strides and not by
// copies.
using ViewChain = std::vector<OperatorPtr>;

// Where the elements of a view lie in a dense tensor. An axis of size 1 has stride 0.
struct StridedView {
  Shape shape;
  Shape strides;
  int64_t start = 0;
};

absl::StatusOr<Shape> ShapeAfter(const ViewChain& chain, Shape shape);

// Nullopt if the chain does not fit the shape, or merges axes. A dynamic dimension counts as 2.
std::optional<StridedView> ViewThrough(const ViewChain& chain, Shape shape);

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_STRIDED_VIEW_H_
