#ifndef INFERRY_ENGINE_IMPORT_TFLITE_NODE_H_
#define INFERRY_ENGINE_IMPORT_TFLITE_NODE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/core/status_macros.h"
#include "engine/graph/graph.h"
#include "engine/import/tflite_generated.h"
#include "engine/import/tflite_reader.h"

namespace inferry {

template <typename Options>
absl::StatusOr<const Options*> Required(const Options* options) {
  if (options == nullptr) return InvalidArgument("its options are missing");
  return options;
}

// One operator of a file while it is imported: checked access to its inputs, and a way to append
// the node that computes its outputs.
class TfliteNode {
 public:
  TfliteNode(const tflite::Operator& op, TfliteReader& reader) : op_(op), reader_(reader) {}

  const tflite::Operator& op() const { return op_; }
  Graph& graph() { return reader_.graph(); }
  Shape shape(ValueId id) { return graph().values[id].shape; }

  bool HasInput(size_t position) const;
  absl::StatusOr<ValueId> Input(size_t position);
  absl::StatusOr<Tensor> ConstantInput(size_t position);
  absl::StatusOr<Shape> IntegerInput(size_t position);

  // The first input's last axis. Where that is open, the size that the file was converted with.
  absl::StatusOr<int64_t> InputChannels();

  // A copy, since FlexBuffers need an alignment that the file does not promise.
  absl::StatusOr<std::vector<uint8_t>> CustomOptions() const;

  template <typename Op>
  absl::Status Emit(Op op, std::vector<ValueId> inputs) {
    return Append(std::make_shared<Op>(std::move(op)), std::move(inputs));
  }

  // Emit on the first `count` inputs.
  template <typename Op>
  absl::Status EmitOnInputs(Op op, size_t count) {
    std::vector<ValueId> inputs(count);
    for (size_t i = 0; i < count; ++i) {
      ASSIGN_OR_RETURN(inputs[i], Input(i));
    }
    return Emit(std::move(op), std::move(inputs));
  }

 private:
  absl::Status Append(std::shared_ptr<const Operator> op, std::vector<ValueId> inputs);

  const tflite::Operator& op_;
  TfliteReader& reader_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_TFLITE_NODE_H_
