#include "engine/session/model.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "engine/import/import.h"
#include "engine/passes/passes.h"

namespace inferry {
namespace {

absl::StatusOr<std::vector<TensorSpec>> SpecsOf(const Graph& graph,
                                                const std::vector<Port>& ports) {
  std::vector<TensorSpec> specs;
  for (const Port& port : ports) {
    const Value& value = graph.values[port.value];
    if (value.dtype != DType::kFloat32) {
      return absl::UnimplementedError(absl::StrCat("tensor ", Quoted(port.name), " has type ",
                                                   NameOf(value.dtype),
                                                   "; inputs and outputs must be FP32"));
    }
    specs.push_back({port.name, value.dtype, value.shape});
  }
  return specs;
}

}  // namespace

absl::StatusOr<Model> PrepareModel(Graph graph, const ModelOptions& options) {
  if (!options.fetch.empty()) RETURN_IF_ERROR(SelectOutputs(graph, options.fetch));
  RemoveDeadNodes(graph);
  FoldConstants(graph);
  Signature signature{.batched = options.allow_batching && ClaimBatchAxis(graph)};
  ASSIGN_OR_RETURN(signature.inputs, SpecsOf(graph, graph.inputs));
  ASSIGN_OR_RETURN(signature.outputs, SpecsOf(graph, graph.outputs));
  FuseEpilogues(graph);
  RETURN_IF_ERROR(SeparateOutputs(graph));
  return Model{std::move(graph), std::move(signature)};
}

absl::StatusOr<Model> LoadModel(absl::Span<const std::byte> file, const ModelOptions& options) {
  ASSIGN_OR_RETURN(Graph graph, ImportModel(file));
  return PrepareModel(std::move(graph), options);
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
