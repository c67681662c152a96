#include "engine/ops/window.h"

#include <algorithm>

#include "absl/strings/string_view.h"
#include "engine/base/status_macros.h"

namespace inferry {
namespace {

// Keeps window arithmetic within the kernels' 32 bits.
constexpr int64_t kLargestSetting = 16384;

bool IsSame(Padding padding) { return padding == Padding::kSame || padding == Padding::kSameLower; }

absl::StatusOr<int64_t> OutputSize(const WindowAxis& axis, Padding padding, int64_t input,
                                   absl::string_view axis_name) {
  for (const int64_t setting : {axis.size, axis.stride, axis.dilation}) {
    if (setting < 1 || setting > kLargestSetting) {
      return InvalidArgument("the window's ", axis_name, " has size ", axis.size, ", stride ",
                             axis.stride, " and dilation ", axis.dilation, "; each must be 1 to ",
                             kLargestSetting);
    }
  }
  if (std::max(std::abs(axis.margin_before), std::abs(axis.margin_after)) > kLargestSetting)
    return InvalidArgument("the ", axis_name, " is padded by more than ", kLargestSetting);
  if (input == kDynamic) return kDynamic;
  if (IsSame(padding)) return CeilDiv(input, axis.stride);
  const int64_t room = axis.margin_before + input + axis.margin_after - axis.span();
  const int64_t slack = padding == Padding::kCeil ? axis.stride - 1 : 0;
  if (room + slack < 0) {
    return InvalidArgument(axis_name, " ", input, " is less than the window's ", input - room,
                           "; use a larger input");
  }
  const int64_t last = (room + slack) / axis.stride;
  return padding == Padding::kCeil && last * axis.stride >= axis.margin_before + input ? last
                                                                                       : last + 1;
}

}  // namespace

absl::StatusOr<Shape> Window::OutputShape(const Shape& input) const {
  if (input.size() != 4 && (input.size() != 3 || y != WindowAxis{})) {
    return InvalidArgument("the input has shape ", ToString(input), "; it must be [N,H,W,C]");
  }
  Shape output = AsImage(input);
  ASSIGN_OR_RETURN(output[1], OutputSize(y, padding, output[1], "height"));
  ASSIGN_OR_RETURN(output[2], OutputSize(x, padding, output[2], "width"));
  if (input.size() == 3) output.erase(output.begin() + 1);
  return output;
}

WindowAxis Window::Fitted(const WindowAxis& axis, int64_t input_size) const {
  if (!IsSame(padding)) return axis;
  const int64_t covered = (CeilDiv(input_size, axis.stride) - 1) * axis.stride + axis.span();
  const int64_t total = std::max<int64_t>(0, covered - input_size);
  const int64_t before = (total + (padding == Padding::kSameLower ? 1 : 0)) / 2;
  return {axis.size, axis.stride, axis.dilation, before, total - before};
}

AxisMapping Window::Trace(const AxisQuery& query) const {
  if (query.axis == 0) return {AxisRelation::kIndependent, 0};
  if (query.is_last()) return {};
  const WindowAxis& axis = query.axis == Rank(query.output) - 2 ? x : y;
  const bool keeps_size =
      axis.stride == 1 &&
      (IsSame(padding) || axis.margin_before + axis.margin_after == axis.span() - 1);
  return {keeps_size ? AxisRelation::kSameSize : AxisRelation::kFollows, query.axis};
}

Shape AsImage(Shape shape) {
  if (shape.size() == 3) shape.insert(shape.begin() + 1, 1);
  return shape;
}

}  // namespace inferry
