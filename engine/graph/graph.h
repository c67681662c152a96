#ifndef INFERRY_ENGINE_GRAPH_GRAPH_H_
#define INFERRY_ENGINE_GRAPH_GRAPH_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/core/dtype.h"
#include "engine/core/shape.h"
#include "engine/core/tensor.h"
#include "engine/graph/operator.h"

namespace inferry {

using ValueId = int;

struct Value {
  std::string name;
  DType dtype = DType::kFloat32;
  Shape shape;  // May have open axes.
  Quantization quantization;
  bool is_constant = false;
  std::optional<Tensor> data;  // A constant's elements, until a session has moved them to a device.

  ElementType type() const { return {dtype, quantization}; }
};

struct Node {
  std::shared_ptr<const Operator> op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;

  // The operator as a T, or null if it is another.
  template <typename T>
  const T* As() const {
    return dynamic_cast<const T*>(op.get());
  }
};

// A value under the name that callers use.
struct Port {
  std::string name;
  ValueId value;
};

// The computation of one item. Each value is an input, a constant or the output of one node, and a
// node comes after those that feed it. Images are channels-last.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  ValueId AddValue(Value value);
  ValueId AddConstant(std::string name, Tensor data, Quantization quantization = {});

  // Appends a node and its new, unnamed outputs, or says why the inputs do not suit `op`.
  // Outputs have the given types, or else the first input's.
  absl::StatusOr<std::vector<ValueId>> AddNode(std::shared_ptr<const Operator> op,
                                               std::vector<ValueId> node_inputs,
                                               absl::Span<const ElementType> output_types = {});

  // kWhole only if the node's inputs are whole numbers.
  Domain DomainOf(const Node& node) const;

  std::vector<Shape> InputShapes() const;

  // The shape of every value, by id, when the inputs have the given shapes.
  absl::StatusOr<std::vector<Shape>> InferShapes(absl::Span<const Shape> input_shapes) const;

  // For every value, the one whose memory it is: itself, unless aliasing nodes made it.
  std::vector<ValueId> StorageOwners() const;

  // Names a node in messages, by its operator and its first output.
  std::string Describe(const Node& node) const;
};

// Picks some values' entries from a table by id.
template <typename T>
std::vector<T> Select(const std::vector<T>& by_value, absl::Span<const ValueId> ids) {
  std::vector<T> selected;
  selected.reserve(ids.size());
  for (const ValueId id : ids) selected.push_back(by_value[id]);
  return selected;
}

}  // namespace inferry

#endif  // INFERRY_ENGINE_GRAPH_GRAPH_H_
