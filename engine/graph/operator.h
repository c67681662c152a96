#ifndef INFERRY_ENGINE_GRAPH_OPERATOR_H_
#define INFERRY_ENGINE_GRAPH_OPERATOR_H_

#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "engine/core/shape.h"
#include "engine/core/tensor.h"

namespace inferry {

enum class Placement {
  kDevice,  // A kernel computes it.
  kHost,    // Serial by nature: Evaluate runs while serving.
  kAlias,   // The output is the first input's memory under another shape.
};

// A computation with its attributes, free of any file format. Immutable, so graphs share them.
// Operators describe one item; the batch is the engine's business.
class Operator {
 public:
  virtual ~Operator() = default;

  virtual absl::string_view name() const = 0;
  virtual Placement placement() const { return Placement::kDevice; }

  // Checks the inputs' shapes and gives the outputs'. What follows from an open size stays open.
  virtual absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const = 0;

  // The plain reference that defines the operator. The shapes have passed InferShapes, and every
  // element of the outputs is written.
  virtual void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const = 0;

  // Whether a row of the output reads other rows of an input, in a way that the size of its first
  // axis does not give away.
  virtual bool MixesRows(absl::Span<const Shape> /*inputs*/) const { return false; }
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_GRAPH_OPERATOR_H_
