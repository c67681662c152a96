#include <algorithm>
#include <memory>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "engine/base/status_macros.h"
#include "engine/ops/conv.h"
#include "engine/ops/dynamic_quantization.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reshape.h"
#include "engine/passes/links.h"
#include "engine/passes/passes.h"
#include "engine/passes/symbolic_shapes.h"

namespace inferry {
namespace {

// PyTorch's dynamo exporter reads a size from any input that has it, so that the number of heads
// follows only from the inputs being alike. Axes are tied only where that gains such a constant.
void TieNamesakes(Graph& graph) {
  const SymbolicShapes free(graph);
  if (free.namesakes().empty()) return;
  graph.tied_axes = free.namesakes();
  if (SymbolicShapes(graph).CountConstants() <= free.CountConstants()) graph.tied_axes.clear();
}

bool KeepsType(const Graph& graph, const Node& node) {
  return graph.values[node.inputs[0]].type() == graph.values[node.outputs[0]].type();
}

bool ChangesNothing(const Graph& graph, const SymbolicShapes& shapes, const Node& node) {
  const auto* pad = node.As<Pad>();
  const auto is_zero = [](int64_t size) { return size == 0; };
  const bool may = node.As<Reshape>() != nullptr || node.As<Broadcast>() != nullptr ||
                   (pad != nullptr && std::ranges::all_of(pad->before, is_zero) &&
                    std::ranges::all_of(pad->after, is_zero));
  return may && !graph.values[node.inputs[0]].is_constant && KeepsType(graph, node) &&
         shapes[node.inputs[0]] == shapes[node.outputs[0]];
}

void Replace(Node& node, OperatorPtr op, ValueId input) {
  node = {std::move(op), {input}, node.outputs};
}

// Exporters swap the last two axes by merging the others, transposing, and splitting them again.
bool SwapLastAxes(const Links& links, const SymbolicShapes& shapes, Node& node) {
  const Node* swap = links.Producer(node.inputs[0]);
  if (swap == nullptr || swap->As<Transpose>() == nullptr) return false;
  const Node* merge = links.Producer(swap->inputs[0]);
  const Shape& order = swap->As<Transpose>()->order;
  if (merge == nullptr || merge->As<Reshape>() == nullptr || Rank(order) < 2 ||
      order != MovingAxis(Rank(order), Rank(order) - 1, Rank(order) - 2))
    return false;
  SymbolicShape shape = shapes[merge->inputs[0]];
  const int rank = static_cast<int>(shape.size());
  if (rank < 2 || !std::equal(shape.end() - 2, shape.end(), shapes[merge->outputs[0]].end() - 2))
    return false;
  std::swap(shape[rank - 1], shape[rank - 2]);
  if (shape != shapes[node.outputs[0]]) return false;
  Replace(node, std::make_shared<Transpose>(MovingAxis(rank, rank - 1, rank - 2)),
          merge->inputs[0]);
  return true;
}

// An operator without settings that turns one shape into the other, or null if there is none.
OperatorPtr ReshapeBetween(const SymbolicShape& from, const SymbolicShape& to) {
  if (WithoutLeadingOnes(from) == WithoutLeadingOnes(to)) {
    const AxisSet axes = (1U << std::abs(std::ssize(to) - std::ssize(from))) - 1;
    if (to.size() > from.size()) return std::make_shared<Unsqueeze>(axes);
    return std::make_shared<Squeeze>(axes);
  }
  const auto first_new = std::ranges::mismatch(from, to).in2;
  const Shape tail = StaticShape({first_new, to.end()});
  if (std::ranges::count(tail, kDynamic) > 1 || IsEmpty(tail)) return nullptr;
  return std::make_shared<Reshape>(tail, first_new - to.begin());
}

// Rewrites a Dense that takes flattened rows, so that its output has the shape that its reader
// restores. The reader's activation or residual can then be fused.
class Unflattener {
 public:
  Unflattener(Graph& graph, const Links& links, const SymbolicShapes& shapes)
      : graph_(graph), links_(links), shapes_(shapes) {}

  absl::Status Rewrite(Node& node) {
    const bool reshapes = node.As<ShapeChange>() != nullptr && KeepsType(graph_, node);
    if (node.is_planned || (!reshapes && node.As<Elementwise>() == nullptr))
      return absl::OkStatus();
    const SymbolicShape& wanted = shapes_[node.outputs[0]];
    for (ValueId& id : node.inputs) {
      const Node* layer = links_.ProducerForOneReader(id);
      if (layer == nullptr || layer->As<Dense>() == nullptr ||
          layer->inputs.size() > kResidualInput || graph_.values[id].dtype != DType::kFloat32 ||
          wanted.empty() || shapes_[id] == wanted || shapes_[id].back() != wanted.back() ||
          (!reshapes && WithoutLeadingOnes(shapes_[id]) != WithoutLeadingOnes(wanted)))
        continue;
      Node dense = {std::make_shared<Dense>(true, layer->As<Dense>()->epilogue), layer->inputs};
      ASSIGN_OR_RETURN(const std::optional<ValueId> data, InputFor(*layer, wanted));
      if (!data) continue;
      dense.inputs[kDataInput] = *data;
      if (reshapes) {
        node = {dense.op, dense.inputs, node.outputs};
        break;
      }
      const std::string name = graph_.values[id].name;
      ASSIGN_OR_RETURN(id, Add(dense));
      graph_.values[id].name = name;
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<ValueId> Add(const Node& node) {
    ASSIGN_OR_RETURN(const std::vector<ValueId> outputs, graph_.AddNode(node));
    graph_.values[outputs[0]].name = graph_.values[node.inputs[0]].name;
    return outputs[0];
  }

  // The layer's input with the leading axes of `shape`, if a reshape without settings can give it.
  absl::StatusOr<std::optional<ValueId>> InputFor(const Node& layer, SymbolicShape shape) {
    shape.back() = {graph_.values[layer.inputs[kWeightsInput]].shape[1]};
    const Node* quantize = links_.Producer(layer.inputs[kDataInput]);
    if (quantize != nullptr && quantize->As<DynamicQuantize>() == nullptr) quantize = nullptr;
    ValueId data = (quantize != nullptr ? quantize : &layer)->inputs[0];
    if (shapes_[data].back() != shape.back()) return std::nullopt;
    const Node* flatten = links_.Producer(data);
    if (flatten != nullptr && flatten->As<ShapeChange>() != nullptr && KeepsType(graph_, *flatten))
      data = flatten->inputs[0];
    if (shapes_[data] != shape) {
      const OperatorPtr reshape = ReshapeBetween(shapes_[data], shape);
      if (reshape == nullptr) return std::nullopt;
      ASSIGN_OR_RETURN(data, Add({reshape, {data}}));
    }
    if (quantize == nullptr) return data;
    return Add({quantize->op, {data}});
  }

  Graph& graph_;
  const Links& links_;
  const SymbolicShapes& shapes_;
};

}  // namespace

absl::Status SimplifyReshapes(Graph& graph) {
  TieNamesakes(graph);
  const SymbolicShapes shapes(graph);
  const Links links(graph);
  std::vector<ValueId> stand_ins(graph.values.size());
  std::iota(stand_ins.begin(), stand_ins.end(), 0);
  for (Node& node : graph.nodes) {
    for (ValueId& id : node.inputs) id = stand_ins[id];
    if (node.is_planned) continue;
    if (ChangesNothing(graph, shapes, node)) {
      stand_ins[node.outputs[0]] = node.inputs[0];
    } else if (node.As<Reshape>() != nullptr && KeepsType(graph, node) &&
               !SwapLastAxes(links, shapes, node) && node.bind) {
      if (OperatorPtr op = ReshapeBetween(shapes[node.inputs[0]], shapes[node.outputs[0]]))
        Replace(node, std::move(op), node.inputs[0]);
    }
  }
  RemoveDeadNodes(graph);
  return Specialize(graph, graph.InputShapes());
}

absl::Status UnflattenDenseLayers(Graph& graph) {
  const SymbolicShapes shapes(graph);
  return RewriteNodes(graph, [&](Graph& own, const Links& links, Node& node) {
    return Unflattener(own, links, shapes).Rewrite(node);
  });
}

}  // namespace inferry
