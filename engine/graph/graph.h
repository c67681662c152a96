#ifndef INFERRY_ENGINE_GRAPH_GRAPH_H_
#define INFERRY_ENGINE_GRAPH_GRAPH_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/graph/constant_budget.h"
#include "engine/graph/operator.h"
#include "engine/tensor/dtype.h"
#include "engine/tensor/shape.h"
#include "engine/tensor/tensor.h"

namespace inferry {

using ValueId = int;

// A small tensor's elements, with NaN for those that only a request will settle.
using Numbers = std::vector<double>;

// A setting's numbers as sizes or positions: whole, within 32 bits, and kUnknown for NaN.
Shape ToSizes(const Numbers& numbers);

struct Value {
  std::string name;
  DType dtype = DType::kFloat32;
  Shape shape;  // May have open axes.
  Quantization quantization;
  bool is_constant = false;
  std::optional<Tensor> data;  // A constant's elements, until a session has moved them to a device.

  // Set for a small value that follows from shapes and constants alone. It takes no memory on a
  // device, and only planned nodes and settings read it.
  std::optional<Numbers> planned;

  std::string layer_name;  // Of the file's node that makes it, where the format names those.

  ElementType type() const { return {dtype, quantization}; }
};

// Makes a node's operator from its settings. All that it makes are of one kind.
using Binder = std::function<absl::StatusOr<OperatorPtr>(absl::Span<const Numbers> settings)>;

struct Node {
  OperatorPtr op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;

  // For an operator whose attributes depend on shapes, such as the target of a reshape. The
  // settings are constant or planned. `op` holds what is known of them, and each plan binds again.
  std::vector<ValueId> settings;
  Binder bind;

  bool is_planned = false;

  Placement placement() const { return is_planned ? Placement::kPlan : op->placement(); }

  bool writes_memory() const {
    return placement() == Placement::kDevice || placement() == Placement::kHost;
  }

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

// What a graph comes to for given input shapes.
struct Resolution {
  std::vector<Shape> shapes;     // By value.
  std::vector<OperatorPtr> ops;  // By node, bound to their settings.
  std::map<ValueId, Numbers> planned;
};

// The computation of one item. Each value is an input, a constant or the output of one node, and a
// node comes after those that feed it. Operators take images channels-last.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::string format;
  ConstantBudget budget;

  ValueId AddValue(Value value);
  ValueId AddConstant(std::string name, Tensor data, Quantization quantization = {});

  // Appends a node and its new, unnamed outputs, or says why its inputs do not suit it. It comes
  // with either `op` or `bind`. Outputs have the given types, or else the first input's.
  absl::StatusOr<std::vector<ValueId>> AddNode(Node node,
                                               absl::Span<const ElementType> output_types = {});

  // For a planned value, appends a node that writes it to the device. Any other is there already.
  ValueId OnDevice(ValueId id);

  // The elements of a constant or planned value.
  Numbers NumbersOf(ValueId id) const;

  // kInteger only if the node's inputs are whole numbers.
  Domain DomainOf(const Node& node) const;

  // Whether only a run tells if the node's checked operand passes. Resolve checks the others.
  bool IsCheckedAtRun(const Node& node) const {
    return node.op->checks_operand() && !node.is_planned && !values[node.inputs[1]].is_constant;
  }

  std::vector<Shape> InputShapes() const;

  // Infers shapes and computes planned values. Inputs with open axes give what is known of them.
  absl::StatusOr<Resolution> Resolve(absl::Span<const Shape> input_shapes) const;

  // Node number `index` with the operator that its settings give.
  Node Bound(size_t index, const Resolution& resolution) const;

  // How often each value is an input or a setting of a node, or an output of the graph.
  std::vector<int> CountReaders() const;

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
