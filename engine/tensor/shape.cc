#include "engine/tensor/shape.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/base/status_macros.h"

namespace inferry {

bool IsKnown(const Shape& shape) { return std::ranges::find(shape, kDynamic) == shape.end(); }

bool IsEmpty(const Shape& shape) { return std::ranges::find(shape, 0) != shape.end(); }

int64_t ElementCount(absl::Span<const int64_t> sizes) {
  int64_t count = 1;
  for (const int64_t size : sizes) {
    if (size == kDynamic) return kDynamic;
    count *= size;
  }
  return count;
}

absl::Status CheckShape(const Shape& shape, Emptiness emptiness) {
  if (shape.size() > kMaxRank) {
    return InvalidArgument("a shape has ", shape.size(), " axes; the limit is ", kMaxRank);
  }
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size == kDynamic || (size == 0 && emptiness == Emptiness::kAllowed)) continue;
    if (size < 1) {
      return InvalidArgument("shape ", ToString(shape), " has size ", size, "; sizes start at 1");
    }
    if (size > kMaxElements / count) {
      return InvalidArgument("shape ", ToString(shape), " is over the limit of ", kMaxElements,
                             " elements");
    }
    count *= size;
  }
  return absl::OkStatus();
}

bool Compatible(const Shape& a, const Shape& b) {
  return std::ranges::equal(
      a, b, [](int64_t x, int64_t y) { return x == y || x == kDynamic || y == kDynamic; });
}

absl::StatusOr<int> ResolveAxis(int64_t axis, const Shape& shape) {
  const int rank = Rank(shape);
  if (axis < -rank || axis >= rank) {
    return InvalidArgument("shape ", ToString(shape), " has no axis ", axis);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

absl::StatusOr<AxisSet> ResolveAxes(const Shape& listed, const Shape& shape) {
  AxisSet axes;
  for (const int64_t axis : listed) {
    ASSIGN_OR_RETURN(const int resolved, ResolveAxis(axis, shape));
    axes.set(resolved);
  }
  return axes;
}

Shape Permuted(const Shape& values, const Shape& order) {
  Shape result;
  for (const int64_t axis : order) result.push_back(values[axis]);
  return result;
}

Shape Inverse(const Shape& order) {
  Shape inverse(order.size());
  for (int axis = 0; axis < Rank(order); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

Shape MovingAxis(int rank, int from, int to) {
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (from == to) return order;
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return order;
}

Shape DenseStrides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (int axis = Rank(shape) - 1; axis > 0; --axis)
    strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

std::string ToString(const Shape& shape) {
  constexpr size_t kLongest = 16;  // A request may hold any number of sizes.
  return absl::StrCat("[", absl::StrJoin(absl::MakeConstSpan(shape).subspan(0, kLongest), ","),
                      shape.size() > kLongest ? ",...]" : "]");
}

}  // namespace inferry
