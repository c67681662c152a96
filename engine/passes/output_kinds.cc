// Tells probabilities, logits and class numbers apart, by interval arithmetic through the graph.

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "engine/ops/conv.h"
#include "engine/ops/elementwise.h"
#include "engine/ops/gather.h"
#include "engine/ops/matmul.h"
#include "engine/ops/normalize.h"
#include "engine/ops/overlap_add.h"
#include "engine/ops/pool.h"
#include "engine/ops/ranking.h"
#include "engine/ops/rearrange.h"
#include "engine/ops/reduce.h"
#include "engine/ops/reshape.h"
#include "engine/ops/resize.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

// Larger constants are weights, whose range says nothing.
constexpr int64_t kLargestBoundedConstant = 65536;
// Quantization may round a probability past its bounds.
constexpr double kRounding = 0.01;

struct Facts {
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
  ValueKind origin = ValueKind::kUnknown;  // kLogits or kClassNumbers, at any bounds.
  std::optional<ValueId> sum_of;
};

Facts Clamped(Facts facts, Clamp clamp) {
  facts.low = clamp(facts.low);
  facts.high = clamp(facts.high);
  return facts;
}

Facts Product(const Facts& a, const Facts& b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

class Analysis {
 public:
  explicit Analysis(const Graph& graph) : graph_(graph), facts_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      if (!node.is_planned && node.outputs.size() == 1) facts_[node.outputs[0]] = After(node);
    }
  }

  ValueKind KindOf(ValueId id) const {
    const Facts facts = Of(id);
    return facts.low >= -kRounding && facts.high <= 1 + kRounding ? ValueKind::kProbabilities
                                                                  : facts.origin;
  }

 private:
  Facts Of(ValueId id) const {
    const Value& value = graph_.values[id];
    if (!value.data || IsEmpty(value.shape) || value.dtype == DType::kComplex64 ||
        ElementCount(value.shape) > kLargestBoundedConstant)
      return facts_[id];
    const Tensor floats = ToFloats(*value.data, value.quantization);
    const auto [low, high] = std::ranges::minmax(floats.values<float>());
    return {low, high};
  }

  Facts After(const Node& node) const {
    constexpr Facts kSums = {.origin = ValueKind::kLogits};
    if (const Epilogue* epilogue = EpilogueOf(*node.op)) return Clamped(kSums, epilogue->clamp);
    if (const auto* op = node.As<OverlapAdd>()) return Clamped(kSums, op->clamp);
    if (node.As<MatMul>() != nullptr) return kSums;
    if (node.As<ArgExtreme>() != nullptr) return {.origin = ValueKind::kClassNumbers};
    if (const auto* op = node.As<Elementwise>()) return Clamped(Applied(node), op->clamp);
    if (const auto* op = node.As<Normalize>()) {
      if (op->kind == Normalize::Kind::kSoftmax) return {0, 1};
      return op->kind == Normalize::Kind::kL2 ? Facts() : Facts{-HUGE_VAL, 0, ValueKind::kLogits};
    }
    if (node.As<Rearrange>() != nullptr) return Mixed(node.inputs);
    if (node.As<ShapeChange>() != nullptr) return Of(node.inputs[0]);
    if (node.As<Gather>() != nullptr || node.As<Resize>() != nullptr || node.As<Pool>() != nullptr)
      return Mixed({node.inputs[0]});
    const auto* reduce = node.As<Reduce>();
    if (reduce == nullptr || reduce->kind == Reduce::Kind::kProduct) return {};
    if (reduce->kind != Reduce::Kind::kSum) return Mixed({node.inputs[0]});
    return {.origin = LogitsIfAny(node.inputs), .sum_of = node.inputs[0]};
  }

  // The facts for elements selected or averaged from these values.
  Facts Mixed(absl::Span<const ValueId> ids) const {
    Facts all = {HUGE_VAL, -HUGE_VAL};
    std::optional<ValueKind> origin;
    for (const ValueId id : ids) {
      const Facts facts = Of(id);
      all = {std::min(all.low, facts.low), std::max(all.high, facts.high)};
      if (!graph_.values[id].is_constant)
        origin = origin.value_or(facts.origin) == facts.origin ? facts.origin : ValueKind::kUnknown;
    }
    all.origin = origin.value_or(ValueKind::kUnknown);
    return all;
  }

  ValueKind LogitsIfAny(absl::Span<const ValueId> ids) const {
    const auto is_logits = [&](ValueId id) { return facts_[id].origin == ValueKind::kLogits; };
    return std::ranges::any_of(ids, is_logits) ? ValueKind::kLogits : ValueKind::kUnknown;
  }

  Facts Applied(const Node& node) const {
    const ScalarFunction* function = node.As<Elementwise>()->function;
    const auto is_one_of = [&](std::initializer_list<const ScalarFunction*> functions) {
      return std::ranges::count(functions, function) > 0;
    };
    const Facts a = Of(node.inputs[0]);
    if (function == &kLogistic || graph_.values[node.outputs[0]].dtype == DType::kBool)
      return {0, 1};
    if (function == &kIdentity) return a;
    if (function == &kRound) return {std::round(a.low), std::round(a.high), a.origin};
    if (function == &kTanh) return {-1, 1};
    if (function == &kExp) return {std::exp(a.low), std::exp(a.high)};
    if (function == &kLog && KindOf(node.inputs[0]) == ValueKind::kProbabilities)
      return {-HUGE_VAL, 0, ValueKind::kLogits};
    if (function == &kSelect) return Mixed({node.inputs[1], node.inputs[2]});
    if (is_one_of({&kMinimum, &kMaximum, &kMinimumOrNan, &kMaximumOrNan})) {
      const Facts b = Of(node.inputs[1]);
      const bool is_least = is_one_of({&kMinimum, &kMinimumOrNan});
      return {is_least ? std::min(a.low, b.low) : std::max(a.low, b.low),
              is_least ? std::min(a.high, b.high) : std::max(a.high, b.high),
              LogitsIfAny(node.inputs)};
    }
    // A network may end in its usual activation.
    if (is_one_of({&kNegate, &kPrelu, &kElu, &kHardSwish, &kSwish, &kGelu, &kTanhGelu}))
      return {.origin = LogitsIfAny(node.inputs)};
    return is_one_of({&kAdd, &kSubtract, &kMultiply, &kDivide}) ? Arithmetic(function, node)
                                                                : Facts();
  }

  Facts Arithmetic(const ScalarFunction* function, const Node& node) const {
    const Facts a = Of(node.inputs[0]);
    const Facts b = Of(node.inputs[1]);
    Facts result;
    if (function == &kAdd) result = {a.low + b.low, a.high + b.high};
    if (function == &kSubtract) result = {a.low - b.high, a.high - b.low};
    if (function == &kMultiply) result = Product(a, b);
    if (function == &kDivide && b.low > 0) result = Product(a, {1 / b.high, 1 / b.low});
    // Softmax, written out.
    if (function == &kDivide && a.low >= 0 && b.sum_of == node.inputs[0]) result = {0, 1};
    // Dividing by a computed tensor is a custom normalisation, so the result is no longer logits.
    if (function != &kDivide || graph_.values[node.inputs[1]].is_constant)
      result.origin = LogitsIfAny(node.inputs);
    return result;
  }

  const Graph& graph_;
  std::vector<Facts> facts_;  // By value.
};

}  // namespace

std::vector<ValueKind> InferOutputKinds(const Graph& graph) {
  const Analysis analysis(graph);
  std::vector<ValueKind> kinds;
  kinds.reserve(graph.outputs.size());
  for (const Port& output : graph.outputs) kinds.push_back(analysis.KindOf(output.value));
  return kinds;
}

}  // namespace inferry
