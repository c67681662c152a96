#ifndef INFERRY_ENGINE_IMPORT_TFLITE_NODE_H_
#define INFERRY_ENGINE_IMPORT_TFLITE_NODE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/core/status_macros.h"
#include "engine/graph/graph.h"
#include "engine/import/tflite_generated.h"
#include "engine/import/tflite_reader.h"
#include "engine/ops/reduce.h"
#include "engine/ops/scalar_function.h"

namespace inferry {

template <typename Options>
absl::StatusOr<const Options*> Required(const Options* options) {
  if (options == nullptr) return InvalidArgument("its options are missing");
  return options;
}

absl::StatusOr<Clamp> ReadClamp(tflite::Activation activation);
absl::StatusOr<AxisSet> ResolveAxes(const Shape& listed, const Shape& shape);

// A list of whole numbers, or one without an axis, as a tensor.
Tensor WholeTensor(DType dtype, const Shape& shape, absl::Span<const int64_t> values);

// One operator of a file while it is imported: checked access to its inputs, and ways to append the
// nodes that compute its outputs. A node whose inputs are all constant is computed on the spot.
class TfliteNode {
 public:
  TfliteNode(const tflite::Operator& op, TfliteReader& reader) : op_(op), reader_(reader) {}

  const tflite::Operator& op() const { return op_; }
  Graph& graph() { return reader_.graph(); }
  Shape shape(ValueId id) { return graph().values[id].shape; }
  ElementType type(ValueId id) { return graph().values[id].type(); }
  bool is_constant(ValueId id) { return graph().values[id].is_constant; }

  size_t input_count() const { return Length(op_.inputs()); }
  size_t output_count() const { return Length(op_.outputs()); }

  bool HasInput(size_t position) const;
  absl::StatusOr<ValueId> Input(size_t position);
  absl::StatusOr<std::vector<ValueId>> Inputs(size_t count);
  absl::StatusOr<Tensor> ConstantInput(size_t position);
  // A constant list of integers, which must have `count` of them if that is given.
  absl::StatusOr<Shape> IntegerInput(size_t position, std::optional<size_t> count = std::nullopt);
  // A constant that names one axis of `shape`.
  absl::StatusOr<int> AxisInput(size_t position, const Shape& shape);

  // The first input's last axis. Where that is open, the size that the file was converted with.
  absl::StatusOr<int64_t> InputChannels();

  // What the file declares.
  absl::StatusOr<ElementType> OutputType(size_t position = 0) const;

  // A copy, since FlexBuffers need an alignment that the file does not promise.
  absl::StatusOr<std::vector<uint8_t>> CustomOptions() const;

  // Appends a step on the way to the outputs. Its result has `type`, or else the first input's.
  template <typename Op>
  absl::StatusOr<ValueId> Add(const Op& op, const std::vector<ValueId>& inputs,
                              const std::optional<ElementType>& type = std::nullopt) {
    ASSIGN_OR_RETURN(const std::vector<ValueId> outputs,
                     Append(std::make_shared<Op>(op), inputs,
                            type ? std::vector{*type} : std::vector<ElementType>()));
    return outputs[0];
  }

  // Appends the node that computes the output at `position`.
  template <typename Op>
  absl::Status Emit(const Op& op, const std::vector<ValueId>& inputs, size_t position = 0) {
    ASSIGN_OR_RETURN(const ElementType output_type, OutputType(position));
    ASSIGN_OR_RETURN(const ValueId output, Add(op, inputs, output_type));
    return Define(position, output);
  }

  // Emit on the first `count` inputs.
  template <typename Op>
  absl::Status EmitOnInputs(const Op& op, size_t count) {
    ASSIGN_OR_RETURN(const std::vector<ValueId> inputs, Inputs(count));
    return Emit(op, inputs);
  }

  // The same numbers in another type, or the value itself if it has that type.
  absl::StatusOr<ValueId> Convert(ValueId value, const ElementType& to);
  // The same bytes under another quantization.
  absl::StatusOr<ValueId> Relabel(ValueId value, const ElementType& to);
  // Makes `value`, converted if need be, the first output.
  absl::Status EmitConverted(ValueId value);
  // Makes the bytes of `value` the first output.
  absl::Status EmitSame(ValueId value);

  absl::StatusOr<std::vector<ValueId>> Append(std::shared_ptr<const Operator> op,
                                              std::vector<ValueId> inputs,
                                              absl::Span<const ElementType> types);
  // `value` is the result of a node that this operator has appended, or a constant that it has
  // made.
  absl::Status Define(size_t position, ValueId value);

 private:
  const tflite::Operator& op_;
  TfliteReader& reader_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_TFLITE_NODE_H_
