#ifndef INFERRY_ENGINE_OPS_WINDOW_H_
#define INFERRY_ENGINE_OPS_WINDOW_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "engine/graph/operator.h"
#include "engine/tensor/shape.h"

namespace inferry {

enum class Padding {
  kValid,      // The window stays inside the image and its margins.
  kCeil,       // As kValid, but a last window may overhang if it starts inside the image.
  kSame,       // One output per stride; the odd padded pixel goes at the end.
  kSameLower,  // The odd padded pixel goes at the start.
};

struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  // Pixels of padding, for kValid and kCeil.
  int64_t margin_before = 0;
  int64_t margin_after = 0;

  int64_t span() const { return (size - 1) * dilation + 1; }

  bool operator==(const WindowAxis&) const = default;
};

// A window that slides over the height and width of [N,H,W,C], or over the width of [N,W,C].
struct Window {
  WindowAxis y;
  WindowAxis x;
  Padding padding = Padding::kValid;

  bool is_pointwise() const { return y == WindowAxis{} && x == WindowAxis{}; }

  // The input's shape with the output's height and width.
  absl::StatusOr<Shape> OutputShape(const Shape& input) const;

  // Returns `axis` with explicit margins for `input_size` pixels, under any kind of padding.
  WindowAxis Fitted(const WindowAxis& axis, int64_t input_size) const;

  // Traces the batch, height and width axes.
  AxisMapping Trace(const AxisQuery& query) const;
};

// [N,W,C] as [N,1,W,C].
Shape AsImage(Shape shape);

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_WINDOW_H_
