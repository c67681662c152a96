#ifndef INFERRY_ENGINE_OPS_POOL_H_
#define INFERRY_ENGINE_OPS_POOL_H_

#include <vector>

#include "engine/graph/operator.h"
#include "engine/ops/scalar_function.h"
#include "engine/ops/window.h"

namespace inferry {

// Pools each window of [N,H,W,C] or [N,W,C]. An empty window yields 0.
struct Pool final : Operator {
  enum class Kind {
    kAverage,
    kAverageWithMargins,  // The margins count as zeros.
    kMax,
    kMaxPosition,  // The first maximum's index in its image, as y * W + x, in INT64.
  };

  Pool(Kind kind, const Window& window, Clamp clamp) : kind(kind), window(window), clamp(clamp) {}

  absl::string_view name() const override;
  Domain domain() const override {
    return kind == Kind::kMaxPosition ? Domain::kStored : Domain::kFloat;
  }
  bool TakesTypes(absl::Span<const DType> inputs, absl::Span<const DType> outputs) const override;
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;
  AxisMapping Trace(const AxisQuery& query) const override;
  double StepsPerOutput(absl::Span<const Shape> /*inputs*/) const override {
    return static_cast<double>(window.y.size * window.x.size);
  }

  Kind kind;
  Window window;
  Clamp clamp;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_POOL_H_
