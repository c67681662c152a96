#include "scheduler/collate.h"

#include <algorithm>
#include <vector>

#include "engine/core/batch_layout.h"
#include "engine/core/status_macros.h"
#include "scheduler/ipc/messages.h"

namespace inferry {
namespace {

absl::StatusOr<BatchLayout> InputLayout(const Signature& signature, const Batch& batch) {
  return LayOutBatch(signature.inputs, batch.requests[0]->shape.inputs, batch.items);
}

}  // namespace

absl::StatusOr<worker::RunBatch> Collate(const Signature& signature, const Batch& batch,
                                         SharedMemory& slot) {
  ASSIGN_OR_RETURN(const BatchLayout layout, InputLayout(signature, batch));
  RETURN_IF_ERROR(slot.Reserve(layout.end));
  for (size_t i = 0; i < layout.tensors.size(); ++i) {
    std::byte* next = slot.bytes().data() + layout.tensors[i].offset;
    for (const auto& request : batch.requests)
      next = std::copy(request->inputs[i].begin(), request->inputs[i].end(), next);
  }
  worker::RunBatch command;
  command.set_model(batch.model);
  command.set_items(batch.items);
  WriteShapes(batch.requests[0]->shape.inputs, *command.mutable_inputs());
  return command;
}

absl::StatusOr<std::vector<Response>> Split(const Signature& signature, const Batch& batch,
                                            const worker::BatchResult& result, SharedMemory& slot) {
  ASSIGN_OR_RETURN(const std::vector<Shape> shapes,
                   ReadShapes(result.outputs(), signature.outputs));
  ASSIGN_OR_RETURN(const BatchLayout inputs, InputLayout(signature, batch));
  ASSIGN_OR_RETURN(const BatchLayout layout,
                   LayOutBatch(signature.outputs, shapes, batch.items, inputs.end));
  RETURN_IF_ERROR(slot.Reserve(layout.end));

  std::vector<Response> responses;
  int64_t first_item = 0;
  for (const auto& request : batch.requests) {
    Response& response = responses.emplace_back(
        Response{.batch_items = batch.items,
                 .queued = batch.formed - request->arrived,
                 .timings = {result.h2d_ns(), result.compute_ns(), result.d2h_ns()},
                 .worker_ns = result.worker_ns()});
    const int64_t items = request->shape.items;
    for (size_t i = 0; i < shapes.size(); ++i) {
      const auto& [offset, item_bytes] = layout.tensors[i];
      response.outputs.push_back(
          {StackedShape(signature, shapes[i], items),
           slot.bytes().subspan(offset + first_item * item_bytes, items * item_bytes)});
    }
    first_item += items;
  }
  return responses;
}

}  // namespace inferry
