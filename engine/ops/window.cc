#include "engine/ops/window.h"

#include <algorithm>

#include "absl/strings/string_view.h"
#include "engine/core/status_macros.h"

namespace inferry {
namespace {

// Keeps window arithmetic within the kernels' 32 bits.
constexpr int64_t kLargestSetting = 16384;

absl::StatusOr<int64_t> OutputSize(const WindowAxis& axis, Padding padding, int64_t input,
                                   absl::string_view axis_name) {
  for (const int64_t setting : {axis.size, axis.stride, axis.dilation}) {
    if (setting < 1 || setting > kLargestSetting) {
      return InvalidArgument("the window's ", axis_name, " has size ", axis.size, ", stride ",
                             axis.stride, " and dilation ", axis.dilation, "; each must be 1 to ",
                             kLargestSetting);
    }
  }
  if (input == kOpen) return kOpen;
  if (padding == Padding::kSame) return CeilDiv(input, axis.stride);
  if (input < axis.span()) {
    return InvalidArgument(axis_name, " ", input, " is less than the window's ", axis.span(),
                           "; use a larger input");
  }
  return (input - axis.span()) / axis.stride + 1;
}

}  // namespace

int64_t WindowAxis::PaddingBefore(int64_t input_size, int64_t output_size) const {
  return std::max<int64_t>(0, (output_size - 1) * stride + span() - input_size) / 2;
}

absl::StatusOr<Shape> Window::OutputShape(const Shape& input) const {
  if (input.size() != 4) {
    return InvalidArgument("the input has shape ", ToString(input), "; it must be [N,H,W,C]");
  }
  Shape output = input;
  ASSIGN_OR_RETURN(output[1], OutputSize(y, padding, input[1], "height"));
  ASSIGN_OR_RETURN(output[2], OutputSize(x, padding, input[2], "width"));
  return output;
}

}  // namespace inferry
