#ifndef INFERRY_TESTS_ENGINE_RANDOM_NETWORK_WRITER_H_
#define INFERRY_TESTS_ENGINE_RANDOM_NETWORK_WRITER_H_

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <random>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/ops/scalar_function.h"
#include "engine/ops/window.h"

namespace inferry {

// A graph of one input, and shapes of that input which it takes.
struct Network {
  Graph graph;
  std::vector<Shape> sizes;
};

// Writes layers on [N,H,W,C] as an importer would, in a layout and a number format that the seed
// chooses. A layer that does not suit one of the sizes gives kNoValue, as do those that read it.
class NetworkWriter {
 public:
  static constexpr ValueId kNoValue = -1;
  static constexpr int kSizes = 3;

  explicit NetworkWriter(uint32_t seed);

  int64_t Between(int64_t low, int64_t high);
  bool OneIn(int64_t count) { return Between(1, count) == 1; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, std::ssize(choices) - 1)];
  }

  ValueId input() const { return graph_.inputs[0].value; }
  bool is_quantized() const { return format_ != Format::kFloat; }
  // Where the tensors have an axis of [N,H,W,C].
  int Axis(int axis) const { return is_planar_ ? static_cast<int>(Shape{0, 2, 3, 1}[axis]) : axis; }
  Shape Arranged(const Shape& sizes) const;
  // Of an image. It may be kDynamic.
  int64_t Size(ValueId image, int axis) const;

  ValueId Constant(const Shape& shape, float scale = 1, float offset = 0);
  ValueId Indices(int64_t count, int64_t limit);
  // The one element that pads `image`.
  ValueId Filler(ValueId image, float value);

  // The operator sees the tensors as they are.
  template <typename Op>
  ValueId Add(const Op& op, const std::vector<ValueId>& inputs) {
    return AddInFormat(std::make_shared<Op>(op), inputs);
  }
  // The operator sees its first input and its output with the channels last.
  template <typename Op>
  ValueId AddLayer(const Op& op, std::vector<ValueId> inputs) {
    inputs[0] = ToChannelsLast(inputs[0]);
    return FromChannelsLast(Add(op, inputs));
  }
  template <typename Op>
  ValueId AddRanking(const Op& op, ValueId input) {
    return Append(std::make_shared<Op>(op), {input}, {DType::kInt32});
  }
  ValueId ToChannelsLast(ValueId image);
  ValueId FromChannelsLast(ValueId image);
  ValueId AddConv(ValueId image, int64_t channels, const Window& window = {}, int64_t groups = 1,
                  Clamp clamp = {});
  ValueId AddDense(ValueId rows, int64_t channels);

  // Values that are kNoValue are left out.
  Network Finish(const std::vector<ValueId>& outputs);

 private:
  // With kPairs, operators are in float between a dequantization and a quantization, as in ONNX.
  enum class Format { kFloat, kQuantized, kPairs };

  ElementType NewType();
  ValueId AddConstant(const Tensor& floats, const ElementType& type);
  ValueId Append(const OperatorPtr& op, const std::vector<ValueId>& inputs,
                 const ElementType& type);
  ValueId Converted(ValueId id, const ElementType& type);
  ValueId AddInFormat(const OperatorPtr& op, std::vector<ValueId> inputs);
  // The data, the weights and the bias.
  std::vector<ValueId> WithWeights(ValueId data, const Shape& weights_shape);

  uint32_t seed_;
  std::mt19937 random_;
  Format format_;
  DType stored_;
  bool is_planar_;
  Graph graph_;
  std::vector<std::vector<Shape>> shapes_;  // By size, then by value.
};

}  // namespace inferry

#endif  // INFERRY_TESTS_ENGINE_RANDOM_NETWORK_WRITER_H_
