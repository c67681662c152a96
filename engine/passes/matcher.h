#ifndef INFERRY_ENGINE_PASSES_MATCHER_H_
#define INFERRY_ENGINE_PASSES_MATCHER_H_

#include <algorithm>
#include <cmath>
#include <optional>

#include "engine/ops/elementwise.h"
#include "engine/passes/links.h"

namespace inferry {

// Matches patterns of FP32 operators backwards. Each method propagates null and nullopt, so calls
// can nest.
class Matcher {
 public:
  Matcher(const Graph& graph, const Links& links) : graph_(graph), links_(links) {}

  const Links& links() const { return links_; }
  const Value& value(ValueId id) const { return graph_.values[id]; }

  // The producer of a value that has only one reader.
  const Node* Before(std::optional<ValueId> id) const {
    return id ? links_.ProducerForOneReader(*id) : nullptr;
  }
  // The same for a value with any number of readers.
  const Node* Maker(std::optional<ValueId> id) const { return id ? links_.Producer(*id) : nullptr; }

  // The node's operator if it is a T on FP32 tensors, and otherwise null.
  template <typename T>
  const T* As(const Node* node) const {
    if (node == nullptr || node->is_planned || node->As<T>() == nullptr) return nullptr;
    const auto is_float = [&](ValueId id) { return value(id).dtype == DType::kFloat32; };
    return std::ranges::all_of(node->inputs, is_float) && is_float(node->outputs[0]) ? node->As<T>()
                                                                                     : nullptr;
  }

  // The node if it applies this function and keeps its first input's rank, and otherwise null.
  const Node* Step(const Node* node, const ScalarFunction& function, Clamp clamp = {}) const {
    const auto* op = As<Elementwise>(node);
    const bool suits = op != nullptr && op->function == &function && op->clamp == clamp &&
                       Rank(value(node->inputs[0]).shape) == Rank(value(node->outputs[0]).shape);
    return suits ? node : nullptr;
  }

  static std::optional<ValueId> Input(const Node* node, size_t position = 0) {
    return node != nullptr ? std::optional(node->inputs[position]) : std::nullopt;
  }

  // The number in a constant of one element.
  std::optional<float> Scalar(std::optional<ValueId> id) const {
    if (!id) return std::nullopt;
    const Value& constant = value(*id);
    if (!IsFloatConstant(constant) || !constant.data || ElementCount(constant.shape) != 1)
      return std::nullopt;
    return constant.data->values<float>()[0];
  }

  // The first input of a node that computes function(input, number).
  std::optional<ValueId> Operand(const Node* node, const ScalarFunction& function, float number,
                                 Clamp clamp = {}) const {
    const std::optional<float> found = Scalar(Input(Step(node, function, clamp), 1));
    return found && std::abs(*found - number) <= 2e-7F * number ? Input(node) : std::nullopt;
  }

 private:
  const Graph& graph_;
  const Links& links_;
};

}  // namespace inferry

#endif  // INFERRY_ENGINE_PASSES_MATCHER_H_
