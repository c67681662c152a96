#ifndef INFERRY_ENGINE_OPS_POOL_H_
#define INFERRY_ENGINE_OPS_POOL_H_

#include <vector>

#include "engine/graph/operator.h"
#include "engine/ops/scalar_function.h"
#include "engine/ops/window.h"

namespace inferry {

// The largest or the mean value in each undilated window of [N,H,W,C]. Padding takes no part.
struct Pool final : Operator {
  enum class Kind { kAverage, kMax };

  Pool(Kind kind, const Window& window, Clamp clamp) : kind(kind), window(window), clamp(clamp) {}

  absl::string_view name() const override { return kind == Kind::kMax ? "MaxPool" : "AveragePool"; }
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const override;
  void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const override;

  Kind kind;
  Window window;
  Clamp clamp;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_POOL_H_
