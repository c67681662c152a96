#ifndef INFERRY_ENGINE_OPS_RETAIN_H_
#define INFERRY_ENGINE_OPS_RETAIN_H_

#include <vector>

#include "engine/graph/operator.h"

namespace inferry {

// Computes nothing. As a graph's last node, it keeps its inputs alive in buffers for the host to
// read after the run.
struct Retain final : Operator {
  absl::string_view name() const override { return "Retain"; }
  Placement placement() const override { return Placement::kHost; }
  Domain domain() const override { return Domain::kStored; }
  absl::StatusOr<std::vector<Shape>> InferShapes(
      absl::Span<const Shape> /*inputs*/) const override {
    return One({0});
  }
  void Evaluate(absl::Span<const Tensor> /*inputs*/,
                absl::Span<Tensor> /*outputs*/) const override {}
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_OPS_RETAIN_H_
