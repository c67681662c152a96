#ifndef INFERRY_ENGINE_GRAPH_OPERATOR_H_
#define INFERRY_ENGINE_GRAPH_OPERATOR_H_

#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "engine/tensor/element_type.h"
#include "engine/tensor/shape.h"
#include "engine/tensor/tensor.h"

namespace inferry {

enum class Placement {
  kDevice,  // A kernel computes it.
  kHost,    // Serial by nature: Evaluate runs while serving.
  kAlias,   // The output is the first input's memory under another shape.
  kPlan,    // It follows from shapes alone, and is worked out once for each shape.
};

// The form in which an operator sees its tensors. One reference thereby serves every element type.
enum class Domain {
  kFloat,    // FP32: inputs are dequantized or converted, and outputs the reverse.
  kInteger,  // INT64, where all inputs are plain integers or bools; otherwise as kFloat.
  kStored,   // As they are stored.
};

// In place of a size, a count or a position that only a request will settle. An operator that has
// one can infer shapes, and nothing more.
inline constexpr int64_t kUnknown = std::numeric_limits<int64_t>::min();

// How an axis of an input relates to an axis of an output. Each implies those before it.
enum class AxisRelation {
  kNone,
  kFollows,      // It runs the same way from the same start, perhaps at another scale.
  kSameSize,     // It has the same size for any request.
  kIndependent,  // Each position is computed from that position alone, and all in the same way.
};

struct AxisQuery {
  size_t input;
  int axis;
  absl::Span<const Shape> inputs;
  const Shape& output;  // The one that is asked about.
  size_t output_index = 0;

  int64_t size() const { return inputs[input][axis]; }
  bool is_last() const { return axis == Rank(inputs[input]) - 1; }
  // Where broadcasting, which lines axes up from the end, puts the axis.
  int aligned() const { return axis + Rank(output) - Rank(inputs[input]); }
};

struct AxisMapping {
  AxisRelation relation = AxisRelation::kNone;
  int axis = 0;
};

// A computation with its attributes, free of any file format. Immutable, so graphs share them.
// Operators describe one item; the batch is the engine's business.
class Operator {
 public:
  virtual ~Operator() = default;

  virtual absl::string_view name() const = 0;
  virtual Placement placement() const { return Placement::kDevice; }
  virtual Domain domain() const { return Domain::kFloat; }

  // Checks the inputs' shapes and gives the outputs'. What follows from an open size stays open.
  virtual absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const = 0;

  // Operators that see tensors as stored say here which types they take.
  virtual bool TakesTypes(absl::Span<const DType> /*inputs*/,
                          absl::Span<const DType> /*outputs*/) const {
    return true;
  }

  // Whether an input without elements can give an output with some.
  virtual bool TakesEmptyInputs() const { return false; }

  // The plain reference that defines the operator, on tensors in its domain. The shapes have passed
  // InferShapes, the first output is not empty, and every element of the outputs is written.
  virtual void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const = 0;

  // Whether some values of the second input, such as an index out of range, fail the run. A kernel
  // cannot fail, so it and Evaluate give zeros there, and the host checks that operand.
  virtual bool checks_operand() const { return false; }
  // `values` are as stored, of any number of items. NaNs and open sizes pass.
  virtual absl::Status CheckOperand(absl::Span<const Shape> /*inputs*/,
                                    absl::Span<const double> /*values*/,
                                    int64_t /*zero_point*/) const {
    return absl::OkStatus();
  }

  // What becomes of an input's axis. This decides what is a batch and which outputs are cropped.
  virtual AxisMapping Trace(const AxisQuery& /*query*/) const { return {}; }

  // The length of the weighted sum behind each element of the output, if there is one.
  virtual int64_t MultiplyAddsPerOutput(absl::Span<const Shape> /*inputs*/) const { return 0; }
  // About how many elements the reference visits for each one of the output.
  virtual double StepsPerOutput(absl::Span<const Shape> inputs) const {
    return static_cast<double>(MultiplyAddsPerOutput(inputs));
  }
};

using OperatorPtr = std::shared_ptr<const Operator>;

// What InferShapes returns for an operator with one output.
inline std::vector<Shape> One(Shape shape) { return {std::move(shape)}; }

}  // namespace inferry

#endif  // INFERRY_ENGINE_GRAPH_OPERATOR_H_
