#ifndef INFERRY_ENGINE_OPS_OVERLAP_ADD_H_
#define INFERRY_ENGINE_OPS_OVERLAP_ADD_H_

#include <cstdint>
#include <vector>

#include "engine/graph/operator.h"
#include "engine/ops/scalar_function.h"
#include "engine/ops/window.h"

namespace inferry {

// The second half of a transposed convolution. A pointwise Conv has made a patch of outputs for
// every input pixel; this places the patches a stride apart and sums them.
// Inputs: patches [N,H,W,KH*KW*O] or [N,W,KW*O], and bias [O].
struct OverlapAdd final : Operator {
  // `window` is that of the convolution that leads from the output back to the input. A height or
  // width of kDynamic follows from the input's; a negative margin then adds pixels.
  OverlapAdd(const Window& window, int64_t height, int64_t width, Clamp clamp)
      : window(window), height(height), width(width), clamp(clamp) {}

  absl::string_view name() const override { return "OverlapAdd"; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;

  AxisMapping Trace(const AxisQuery& query) const override;

  Window window;
  int64_t height;
  int64_t width;
  Clamp clamp;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_OVERLAP_ADD_H_
