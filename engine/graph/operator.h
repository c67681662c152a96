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
  kHost,    // Inherently serial: Evaluate runs on the host.
  kAlias,   // The output is the first input's memory under another shape.
  kPlan,    // Computed from shapes alone, once per plan.
};

// The type in which Evaluate sees its tensors, so that one reference serves every element type.
enum class Domain {
  kFloat,    // FP32: inputs are dequantized or converted, and outputs the reverse.
  kInteger,  // INT64 if all inputs are unquantized integers or bools; otherwise as kFloat.
  kStored,   // Unconverted.
};

// A size, count or position that is unknown until a request. An operator that holds one can only
// infer shapes.
inline constexpr int64_t kUnknown = std::numeric_limits<int64_t>::min();

// How an axis of an input relates to an axis of an output. Each implies those before it.
enum class AxisRelation {
  kNone,
  kFollows,      // Same direction and start, perhaps at another scale.
  kSameSize,     // The same size for any request.
  kIndependent,  // Each position is computed from that position alone, and all in the same way.
};

struct AxisQuery {
  size_t input;
  int axis;
  absl::Span<const Shape> inputs;
  const Shape& output;  // The queried output.
  size_t output_index = 0;

  int64_t size() const { return inputs[input][axis]; }
  bool is_last() const { return axis == Rank(inputs[input]) - 1; }
  // The axis's index in the output under broadcasting, which aligns axes from the end.
  int aligned() const { return axis + Rank(output) - Rank(inputs[input]); }
};

struct AxisMapping {
  AxisRelation relation = AxisRelation::kNone;
  int axis = 0;
};

// A computation with its attributes, free of any file format. Immutable, so graphs share them.
// Operators describe one item; the engine adds the batch.
class Operator {
 public:
  virtual ~Operator() = default;

  virtual absl::string_view name() const = 0;
  virtual Placement placement() const { return Placement::kDevice; }
  virtual Domain domain() const { return Domain::kFloat; }

  // Checks the input shapes and returns the output shapes. Dynamic dimensions propagate.
  virtual absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> inputs) const = 0;

  // Operators of Domain::kStored declare here which types they take.
  virtual bool TakesTypes(absl::Span<const DType> /*inputs*/,
                          absl::Span<const DType> /*outputs*/) const {
    return true;
  }

  // Whether an empty input can yield a non-empty output.
  virtual bool TakesEmptyInputs() const { return false; }

  // The reference implementation, on tensors in the operator's domain. The shapes have passed
  // InferShapes, and the first output is not empty. Writes every output element.
  virtual void Evaluate(absl::Span<const Tensor> inputs, absl::Span<Tensor> outputs) const = 0;

  // Whether some values of the second input, such as an index out of range, fail the run. A kernel
  // cannot fail, so it and Evaluate write zeros there, and the host checks that operand.
  virtual bool checks_operand() const { return false; }
  // `values` are as stored, for any number of items. NaNs and dynamic sizes pass.
  virtual absl::Status CheckOperand(absl::Span<const Shape> /*inputs*/,
                                    absl::Span<const double> /*values*/,
                                    int64_t /*zero_point*/) const {
    return absl::OkStatus();
  }

  // Maps an input axis to an output axis. Batch detection and output cropping rely on it.
  virtual AxisMapping Trace(const AxisQuery& /*query*/) const { return {}; }

  // The length of the weighted sum for each output element, or 0.
  virtual int64_t MultiplyAddsPerOutput(absl::Span<const Shape> /*inputs*/) const { return 0; }
  // Roughly how many elements the reference visits per output element.
  virtual double StepsPerOutput(absl::Span<const Shape> inputs) const {
    return static_cast<double>(MultiplyAddsPerOutput(inputs));
  }
};

using OperatorPtr = std::shared_ptr<const Operator>;

// What InferShapes returns for an operator with one output.
inline std::vector<Shape> One(Shape shape) { return {std::move(shape)}; }

}  // namespace inferry

#endif  // INFERRY_ENGINE_GRAPH_OPERATOR_H_
