#include "engine/session/verify.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/core/status_macros.h"
#include "engine/graph/interpreter.h"
#include "engine/session/session.h"

namespace inferry {
namespace {

constexpr double kRealTolerance = 1e-4;
constexpr double kHalfTolerance = 0x1p-10;

// The model with the output of every node that computes something as an output.
Model WithEveryTensor(Model model) {
  model.graph.outputs.clear();
  model.signature.outputs.clear();
  model.signature.batched = false;
  model.signature.fixed_rows = 1;
  for (size_t i = 0; i < model.graph.inputs.size(); ++i)
    model.signature.inputs[i].shape = model.graph.values[model.graph.inputs[i].value].shape;
  for (const Node& node : model.graph.nodes) {
    if (!node.writes_memory()) continue;
    for (const ValueId id : node.outputs) {
      const Value& value = model.graph.values[id];
      model.graph.outputs.push_back({value.name, id});
      model.signature.outputs.push_back({value.name, value.dtype, value.shape});
    }
  }
  return model;
}

absl::StatusOr<std::vector<NamedTensor>> RunOnce(Device& device, Model model,
                                                 absl::Span<const NamedTensor> inputs) {
  ASSIGN_OR_RETURN(const auto session, Session::Create(device, std::move(model)));
  ASSIGN_OR_RETURN(Session::Result result, session->Run(inputs));
  return std::move(result.outputs);
}

}  // namespace

Difference Compare(const Tensor& actual, const Tensor& expected, const ElementType& type) {
  if (type.dtype == DType::kFloat16)
    return {Compare(ToReals(actual), ToReals(expected), {}).error, kHalfTolerance};
  const bool is_real = type.dtype == DType::kFloat32;
  Difference difference{.tolerance = is_real ? kRealTolerance : type.is_quantized() ? 1 : 0};
  if (std::ranges::equal(actual.bytes(), expected.bytes())) return difference;
  difference.error = is_real ? 0 : 1;
  double magnitude = 1;
  VisitNumberType(type.dtype, [&]<typename T>(T) {
    const T* next = actual.values<T>().data();
    for (const T value : expected.values<T>()) {
      const auto wanted = static_cast<double>(value);
      const auto got = static_cast<double>(*next++);
      if (is_real && std::isfinite(wanted)) magnitude = std::max(magnitude, std::abs(wanted));
      if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
      difference.error = std::max<double>(
          difference.error, std::isfinite(got - wanted) ? std::abs(got - wanted) : INFINITY);
    }
  });
  difference.error /= magnitude;
  return difference;
}

absl::StatusOr<std::vector<LayerResult>> VerifyLayers(Device& device, const Model& model,
                                                      absl::Span<const NamedTensor> inputs) {
  const Graph& graph = model.graph;
  ASSIGN_OR_RETURN(const std::vector<NamedTensor> kept,
                   RunOnce(device, WithEveryTensor(model), inputs));
  std::vector<Tensor> ordered;
  ordered.reserve(graph.inputs.size());
  for (const Port& port : graph.inputs)
    ordered.push_back(std::ranges::find(inputs, port.name, &NamedTensor::name)->tensor);

  std::vector<LayerResult> layers;
  auto next = kept.begin();
  const auto compare = [&](int step, const Node& node, absl::Span<Tensor> results) {
    for (size_t i = 0; i < results.size(); ++i) {
      const Value& value = graph.values[node.outputs[i]];
      const Tensor actual = node.writes_memory() ? (next++)->tensor : results[i];
      layers.push_back({step,
                        std::string(node.op->name()),
                        {value.name, actual},
                        Compare(actual, results[i], value.type())});
      results[i] = actual;
    }
  };
  ASSIGN_OR_RETURN(const std::vector<Tensor> outputs, Interpret(graph, ordered, compare));

  ASSIGN_OR_RETURN(const std::vector<NamedTensor> served, RunOnce(device, model, inputs));
  for (size_t i = 0; i < served.size(); ++i) {
    const Difference difference =
        Compare(served[i].tensor, outputs[i], graph.values[graph.outputs[i].value].type());
    if (!difference.ok()) layers.push_back({-1, "SharedMemory", served[i], difference});
  }
  return layers;
}

}  // namespace inferry
