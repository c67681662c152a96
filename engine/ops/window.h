#ifndef INFERRY_ENGINE_OPS_WINDOW_H_
#define INFERRY_ENGINE_OPS_WINDOW_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "engine/core/shape.h"

namespace inferry {

enum class Padding {
  kValid,  // The window stays inside the image.
  kSame,   // One output per stride; the odd padded pixel goes at the end.
};

struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;

  int64_t span() const { return (size - 1) * dilation + 1; }

  // How far the first window starts before the image.
  int64_t PaddingBefore(int64_t input_size, int64_t output_size) const;

  bool operator==(const WindowAxis&) const = default;
};

// A window that slides over the height and width of an [N,H,W,C] tensor.
struct Window {
  WindowAxis y;
  WindowAxis x;
  Padding padding = Padding::kValid;

  // The input's shape with the output's height and width.
  absl::StatusOr<Shape> OutputShape(const Shape& input) const;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_WINDOW_H_
