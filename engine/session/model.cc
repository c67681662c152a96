#include "engine/session/model.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "engine/import/import.h"
#include "engine/ops/rearrange.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

absl::StatusOr<std::vector<TensorSpec>> SpecsOf(const Graph& graph,
                                                const std::vector<Port>& ports) {
  std::vector<TensorSpec> specs;
  for (const Port& port : ports) {
    const Value& value = graph.values[port.value];
    if (value.dtype == DType::kComplex64) {
      return absl::UnimplementedError(absl::StrCat("tensor ", Quoted(port.name),
                                                   " is complex, which the protocol cannot carry"));
    }
    specs.push_back({port.name, value.dtype, value.shape});
  }
  return specs;
}

absl::Status CheckDeviceTypes(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (node.op->placement() == Placement::kAlias || node.As<Rearrange>() != nullptr) continue;
    for (const auto* ids : {&node.inputs, &node.outputs}) {
      for (const ValueId id : *ids) {
        const DType dtype = graph.values[id].dtype;
        if (dtype != DType::kFloat16 && dtype != DType::kFloat64 && dtype != DType::kUint64)
          continue;
        return absl::UnimplementedError(
            absl::StrCat(graph.Describe(node), " computes on ", NameOf(dtype),
                         "; convert the model with FP32 or quantized activations"));
      }
    }
  }
  return absl::OkStatus();
}

// For a model that computes with its number of rows, and so is imported for a given number.
bool MixesRows(absl::Span<const std::byte> file) {
  return std::ranges::any_of(std::array{2, 3}, [&](int64_t rows) {
    const absl::StatusOr<Graph> graph = ImportModel(file, rows);
    if (!graph.ok()) return false;  // It is in truth fixed at 1.
    const absl::StatusOr<std::vector<Shape>> shapes = graph->InferShapes(graph->InputShapes());
    return shapes.ok() && !KeepsRowsApart(*graph, *shapes, rows);
  });
}

}  // namespace

absl::StatusOr<Model> PrepareModel(Graph graph, const ModelOptions& options) {
  if (!options.fetch.empty()) RETURN_IF_ERROR(SelectOutputs(graph, options.fetch));
  RemoveDeadNodes(graph);
  FoldConstants(graph);
  Signature signature{.batched = options.allow_batching && ClaimBatchAxis(graph)};
  ASSIGN_OR_RETURN(signature.inputs, SpecsOf(graph, graph.inputs));
  ASSIGN_OR_RETURN(signature.outputs, SpecsOf(graph, graph.outputs));
  RETURN_IF_ERROR(CheckDeviceTypes(graph));
  FuseEpilogues(graph);
  RETURN_IF_ERROR(SeparateOutputs(graph));
  return Model{std::move(graph), std::move(signature)};
}

absl::StatusOr<Model> LoadModel(absl::Span<const std::byte> file, const ModelOptions& options) {
  absl::StatusOr<Graph> graph = ImportModel(file);
  ModelOptions adjusted = options;
  if (absl::IsFailedPrecondition(graph.status())) {
    adjusted.allow_batching &= !MixesRows(file);
    graph = ImportModel(file, 1);
  }
  RETURN_IF_ERROR(graph.status());
  return PrepareModel(*std::move(graph), adjusted);
}

absl::StatusOr<BatchShape> SampleBatch(const Model& model) {
  absl::Status first_failure;
  for (const int64_t size : {64, 224, 320, 1}) {
    BatchShape batch{.inputs = model.graph.InputShapes()};
    for (Shape& shape : batch.inputs) {
      if (!shape.empty() && shape[0] == kOpen) shape[0] = shape.size() == 1 ? size : 1;
      std::ranges::replace(shape, kOpen, size);
    }
    const absl::Status status = model.graph.InferShapes(batch.inputs).status();
    if (status.ok()) return batch;
    first_failure.Update(status);
  }
  return first_failure;
}

}  // namespace inferry
