#ifndef INFERRY_ENGINE_PASSES_SYMBOLIC_SHAPES_H_
#define INFERRY_ENGINE_PASSES_SYMBOLIC_SHAPES_H_

#include <array>
#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "engine/graph/graph.h"

namespace inferry {

// A size that holds for every request: `factor` times some unknown sizes.
struct SymbolicSize {
  int64_t factor = 1;
  std::vector<int> symbols;  // Sorted.

  // kDynamic unless it is a constant.
  int64_t number() const { return symbols.empty() ? factor : kDynamic; }
  auto operator<=>(const SymbolicSize&) const = default;
};

using SymbolicShape = std::vector<SymbolicSize>;

// The constant sizes, and kDynamic for the others.
Shape StaticShape(const SymbolicShape& shape);

// The shape without its leading axes of size 1.
SymbolicShape WithoutLeadingOnes(const SymbolicShape& shape);

// Symbolic shape inference. It follows sizes through operators and through the model's own shape
// arithmetic, and gives a new symbol to any size that it cannot derive.
class SymbolicShapes {
 public:
  explicit SymbolicShapes(const Graph& graph);

  // For the values that the graph had at construction.
  const SymbolicShape& operator[](ValueId id) const { return shapes_[id]; }

  // How many dimensions of all values are constants.
  int64_t CountConstants() const;

  // The input axes that have the same name in the file, and are broadcast against each other.
  const std::vector<std::array<PortAxis, 2>>& namesakes() const { return namesakes_; }

 private:
  // A planned value's elements, with nullopt where nothing is known.
  using List = std::vector<std::optional<SymbolicSize>>;

  SymbolicSize NewSymbol() { return {1, {symbols_++}}; }
  SymbolicSize Broadcasted(const SymbolicSize& a, const SymbolicSize& b);
  void NoteNamesakes(const SymbolicSize& a, const SymbolicSize& b);

  List ListOf(ValueId id) const;
  Numbers NumbersOf(ValueId id) const;
  List Evaluate(const Node& node) const;

  void Infer(Node node);
  // The sizes in the operator's attributes: a target shape, or the ends of a slice.
  List AttributeSizes(const Node& node) const;
  SymbolicShape OutputShape(const Operator& op, const std::vector<SymbolicShape>& inputs,
                            const List& attributes, const Shape& output, size_t index = 0);
  List Derive(const Operator& op, const std::vector<SymbolicShape>& inputs, const List& attributes,
              const Shape& output, size_t index);

  const Graph& graph_;
  int symbols_ = 0;
  std::vector<SymbolicShape> shapes_;
  std::map<ValueId, List> lists_;
  // Broadcasting a size against one that it absorbs gives the size itself.
  std::map<SymbolicSize, std::set<SymbolicSize>> absorbed_;
  std::map<SymbolicSize, PortAxis> origins_;  // The input axis that a size comes from.
  std::vector<std::array<PortAxis, 2>> namesakes_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_PASSES_SYMBOLIC_SHAPES_H_
