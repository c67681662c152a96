#include "engine/ops/strided_view.h"

#include <algorithm>

#include "engine/base/status_macros.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/rearrange.h"

namespace inferry {
namespace {

std::optional<Shape> StridesAfterSplit(const StridedView& view, const Shape& to) {
  Shape strides(to.size());
  int axis = Rank(view.shape);
  int64_t left = 1;
  int64_t stride = 0;
  for (int own = Rank(to) - 1; own >= 0; --own) {
    if (to[own] == 1) continue;
    while (left == 1) --axis, left = view.shape[axis], stride = view.strides[axis];
    if (left % to[own] != 0) return std::nullopt;
    strides[own] = stride;
    stride *= to[own];
    left /= to[own];
  }
  return strides;
}

}  // namespace

absl::StatusOr<Shape> ShapeAfter(const ViewChain& chain, Shape shape) {
  for (const OperatorPtr& op : chain) {
    ASSIGN_OR_RETURN(const std::vector<Shape> shapes, op->InferShapes({shape}));
    shape = shapes[0];
  }
  return shape;
}

std::optional<StridedView> ViewThrough(const ViewChain& chain, Shape shape) {
  std::ranges::replace(shape, kDynamic, 2);
  StridedView view = {shape, DenseStrides(shape)};
  for (const OperatorPtr& op : chain) {
    const absl::StatusOr<Shape> next = ShapeAfter({op}, view.shape);
    if (!next.ok() || IsEmpty(*next)) return std::nullopt;
    if (const auto* transpose = dynamic_cast<const Transpose*>(op.get())) {
      view.strides = Permuted(view.strides, transpose->order);
    } else if (const auto* slice = dynamic_cast<const Slice*>(op.get())) {
      view.start += StridedPosition(slice->Regions({view.shape}, *next)[0].in_start, view.shape,
                                    view.strides);
      for (size_t axis = 0; axis < slice->ranges.size(); ++axis)
        view.strides[axis] *= slice->ranges[axis].step;
    } else if (const std::optional<Shape> strides = StridesAfterSplit(view, *next)) {
      view.strides = *strides;
    } else {
      return std::nullopt;
    }
    view.shape = *next;
  }
  for (int axis = 0; axis < Rank(view.shape); ++axis) {
    if (view.shape[axis] == 1) view.strides[axis] = 0;
  }
  return view;
}

}  // namespace inferry
