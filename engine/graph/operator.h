#ifndef INFERRY_ENGINE_GRAPH_OPERATOR_H_
#define INFERRY_ENGINE_GRAPH_OPERATOR_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "engine/core/element_type.h"
#include "engine/core/shape.h"
#include "engine/core/tensor.h"

namespace inferry {

enum class Placement {
  kDevice,  // A kernel computes it.
  kHost,    // Serial by nature: Evaluate runs while serving.
  kAlias,   // The output is the first input's memory under another shape.
};

// The form in which an operator sees its tensors. One reference thereby serves every element type.
enum class Domain {
  kReal,    // FP32: inputs are dequantized or converted, and outputs the reverse.
  kWhole,   // INT64, where all inputs are plain integers or bools; otherwise as kReal.
  kStored,  // As they are stored.
};

// A computation with its attributes, free of any file format. Immutable, so graphs share them.
// Operators describe one item; the batch is the engine's business.
class Operator {
 public:
  virtual ~Operator() = default;

  virtual absl::string_view name() const = 0;
  virtual Placement placement() const { return Placement::kDevice; }
  virtual Domain domain() const { return Domain::kReal; }

  // Checks the inputs' shapes and gives the outputs'. What follows from an open size stays open.
  virtual absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const = 0;

  // Operators that see tensors as stored say here which types they take.
  virtual bool TakesTypes(absl::Span<const DType> /*inputs*/,
                          absl::Span<const DType> /*outputs*/) const {
    return true;
  }

  // The plain reference that defines the operator, on tensors in its domain. The shapes have passed
  // InferShapes, and every element of the outputs is written.
  virtual void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const = 0;

  // Whether a row of the output reads other rows of an input, in a way that the size of its first
  // axis does not give away.
  virtual bool MixesRows(absl::Span<const Shape> /*inputs*/) const { return false; }

  // The length of the weighted sum behind each element of the output, if there is one.
  virtual int64_t MultiplyAddsPerOutput(absl::Span<const Shape> /*inputs*/) const { return 0; }
};

// What InferShapes returns for an operator with one output.
inline std::vector<Shape> One(Shape shape) { return {std::move(shape)}; }

}  // namespace inferry

#endif  // INFERRY_ENGINE_GRAPH_OPERATOR_H_
