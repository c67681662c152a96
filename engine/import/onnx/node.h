#ifndef INFERRY_ENGINE_IMPORT_ONNX_NODE_H_
#define INFERRY_ENGINE_IMPORT_ONNX_NODE_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/import/graph_writer.h"
#include "engine/import/onnx/file.h"
#include "engine/ops/reduce.h"

namespace inferry {

// What the import of one file has found so far.
struct OnnxScope {
  // The value of a tensor that is defined already or is an initializer.
  Operand Read(const std::string& name);
  absl::Status Define(const std::string& name, ValueId id);
  ValueId AddConstant(const OnnxTensor& tensor);

  OnnxFile file;
  Graph graph;
  std::map<std::string, ValueId> values;
  std::map<ValueId, int> bits;  // Of the values that have fewer than 8.
  // For plain integers and for dequantized constants, the same tensor with its quantization.
  std::map<ValueId, ValueId> quantized_twins;
};

// One operator of a file while it is imported. Reals are FP32 here, whatever the file says.
//
// Reading an attribute never fails: a faulty one gives the default, and Finish reports it, as it
// does one that no rule has read and that might therefore have changed the result.
class OnnxNode : public GraphWriter {
 public:
  OnnxNode(const OnnxOperator& op, OnnxScope& scope)
      : GraphWriter(scope.graph), op_(op), scope_(scope) {}

  OnnxScope& scope() { return scope_; }
  int64_t opset() const { return scope_.file.opset; }
  size_t output_count() const { return op_.outputs.size(); }

  bool HasInput(size_t position) const;
  Operand Input(size_t position);
  // All of them, and at least one.
  absl::StatusOr<std::vector<ValueId>> Inputs();
  // Fails unless the input is FP32.
  Operand FloatInput(size_t position);
  // A list that older opsets have as an attribute and newer ones as an input. Null if neither.
  std::optional<Operand> ListInput(size_t position, const std::string& attribute);
  // The same, where it must be a constant. Empty if there is none.
  absl::StatusOr<Shape> ConstantList(size_t position, const std::string& attribute);
  // A constant input in its quantized form, if it has one with scales along `channel_axis` at most.
  Operand Weights(size_t position, int channel_axis);

  bool Has(const std::string& name) const { return op_.attributes.contains(name); }
  // Integers are clamped to 32 bits.
  int64_t Int(const std::string& name, int64_t otherwise);
  float Float(const std::string& name, float otherwise);
  Shape Ints(const std::string& name, const Shape& otherwise = {});
  std::vector<std::string> Texts(const std::string& name);
  Operand TensorAttribute(const std::string& name);
  absl::StatusOr<int> Axis(int64_t otherwise, const Operand& value);
  // For attributes that have no effect on inference.
  void Ignore(const std::string& name) { read_.insert(name); }

  // The meaning of a text attribute. The first choice is the default.
  template <typename T>
  T Choice(const std::string& name,
           std::initializer_list<std::pair<absl::string_view, T>> choices) {
    std::vector<absl::string_view> texts;
    for (const auto& choice : choices) texts.push_back(choice.first);
    return choices.begin()[ChoiceNumber(name, texts)].second;
  }

  bool HasOutput(size_t position) const;
  // Does nothing for an output that the file leaves out.
  absl::Status Emit(const Operand& value, size_t position = 0);
  // Of a value that has fewer than 8, and else 0.
  int BitsOf(ValueId id) const { return scope_.bits.contains(id) ? scope_.bits.at(id) : 0; }

  // What was wrong with the attributes, or else `imported`.
  absl::Status Finish(const absl::Status& imported) const;

  // Steps that several rules take.
  Operand Fold(Reduce::Kind kind, const Operand& value, AxisSet axes, bool keep_axes = true);
  // A list with one entry for each position along `axis` of `like`, shaped to broadcast there.
  Operand Along(const Operand& list, int axis, ValueId like);
  // Kernels order integers by their sign, so UINT64 goes through this and back.
  Operand Ordered(const Operand& value);
  Operand Unordered(const Operand& value, const ElementType& original);
  // [...,K] times the transpose of [O,K].
  Operand Linear(const Operand& input, const Operand& weights);

 private:
  std::optional<Numbers> NumbersOf(const std::string& name, std::optional<size_t> count);
  size_t ChoiceNumber(const std::string& name, const std::vector<absl::string_view>& choices);

  const OnnxOperator& op_;
  OnnxScope& scope_;
  std::set<std::string> read_;
  absl::Status attribute_status_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_IMPORT_ONNX_NODE_H_
