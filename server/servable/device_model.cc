#include "server/servable/device_model.h"

#include <algorithm>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "scheduler/policy/device_account.h"
#include "server/base/within_memory.h"
#include "server/servable/large_request.h"

namespace inferry {
namespace {

// Copies the wanted outputs out of the worker's slot, which is reused after the callback.
absl::StatusOr<InferResponse> CopyResponse(const Response& computed, const Signature& signature,
                                           const InferRequest& request) {
  const std::vector<RequestedOutput>& wanted = request.outputs;
  InferResponse response = {.stats = {.device = std::string(computed.device),
                                      .batch_id = computed.batch_id,
                                      .batch_items = computed.batch_items,
                                      .queued = computed.queued,
                                      .timings = computed.timings,
                                      .worker = Duration(computed.worker_ns)},
                            .memory = request.memory.Sibling()};
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    const TensorSpec& spec = signature.outputs[i];
    if (!wanted.empty() && std::ranges::count(wanted, spec.name, &RequestedOutput::name) == 0)
      continue;
    RETURN_IF_ERROR(response.memory.Resize(
        response.memory.bytes() + ByteCount(spec.dtype, computed.outputs[i].shape), "the answer"));
    std::string bytes;
    computed.outputs[i].AppendTo(bytes);
    response.outputs.push_back({spec.name, spec.dtype, computed.outputs[i].shape});
    response.outputs.back().Adopt(std::move(bytes));
  }
  return response;
}

}  // namespace

absl::StatusOr<Request> BindRequest(const HostedModel& model, const InferRequest& request) {
  const Signature& signature = model.signature;
  std::vector<GivenTensor> given;
  for (const InferTensor& input : request.inputs) {
    if (!input.dtype)
      return InvalidArgument("input ", Quoted(input.name),
                             ": has type BYTES; the model takes numbers");
    given.push_back({input.name, *input.dtype, input.shape});
  }
  ASSIGN_OR_RETURN(BoundInputs bound, BindInputs(signature, given));
  const bool splits = model.queue.splits_requests;
  const int64_t most_rows = splits ? kMostRequestRows : model.queue.max_batch_items;
  if (signature.batched && bound.batch.items > most_rows) {
    return InvalidArgument(
        "the request has ", bound.batch.items, " rows and the limit is ", most_rows, "; split it",
        splits || signature.fixed_rows > 1 ? "" : " or raise max_batch_size in config.pbtxt");
  }
  Request bound_request = {.shape = std::move(bound.batch),
                           .urgency = request.urgency,
                           .cancelled = request.cancelled,
                           .held_bytes = request.held_bytes,
                           .is_admitted = request.is_admitted};
  // Without a batch axis, max_batch_size does not count a request's rows.
  bound_request.run_alone =
      signature.is_data_dependent || (!signature.batched && model.queue.max_batch_items > 1 &&
                                      bound_request.shape.inputs[0][0] != 1);
  for (size_t i = 0; i < bound.positions.size(); ++i) {
    const std::optional<size_t> position = bound.positions[i];
    if (!position) {
      const TensorSpec& spec = signature.inputs[i];
      bound_request.inputs.push_back({AsBytes(*spec.default_value)});
      continue;
    }
    const auto& [name, dtype, shape] = given[*position];
    const ByteSpans& data = request.inputs[*position].data;
    if (TotalSize(data) != ByteCount(dtype, shape)) {
      return InvalidArgument("input ", Quoted(name), ": has ", TotalSize(data), " bytes; shape ",
                             ToString(shape), " of ", NameOf(dtype), " needs ",
                             ByteCount(dtype, shape));
    }
    bound_request.inputs.push_back(data);
  }
  return bound_request;
}

void DeviceModel::Infer(InferRequest request, InferDone done) const {
  Submit(std::move(request), /*run_alone=*/false, std::move(done));
}

void DeviceModel::Submit(InferRequest request, bool run_alone, InferDone done) const {
  absl::StatusOr<Request> bound = BindRequest(model_, request);
  if (!bound.ok()) return done(bound.status());
  bound->run_alone |= run_alone;
  const int64_t rows = model_.signature.batched ? bound->shape.items : 1;
  if (rows == 1) return SubmitBatch(*std::move(bound), std::move(request), std::move(done));
  const int64_t part_rows =
      rows <= model_.queue.max_batch_items ? rows : RowsPerPart(model_, bound->shape);
  SubmitRows(*bound, std::make_shared<InferRequest>(std::move(request)), part_rows,
             std::move(done));
}

void DeviceModel::SubmitRows(const Request& whole,
                             const std::shared_ptr<const InferRequest>& request, int64_t part_rows,
                             InferDone done) const {
  const auto submit = [this, request](const Request& part, InferDone answer) {
    // Rows that find no memory together may find it in halves.
    auto retry = [this, request, part,
                  answer = std::move(answer)](absl::StatusOr<InferResponse> response) {
      if (!IsOutOfMemory(response.status()) || part.shape.items == 1 ||
          model_.signature.fixed_rows > 1)
        return answer(std::move(response));
      SubmitRows(part, request, CeilDiv<int64_t>(part.shape.items, 2), answer);
    };
    SubmitBatch(part, {.outputs = request->outputs, .memory = request->memory}, std::move(retry));
  };
  if (whole.shape.items == part_rows) return submit(whole, std::move(done));
  // One part runs on each device, and one waits.
  const auto window = static_cast<int64_t>(kSlotsPerDevice * scheduler_.device_count());
  RunInParts(model_, whole, {part_rows, window}, request->memory.Sibling(), submit,
             std::move(done));
}

void DeviceModel::SubmitBatch(Request bound, InferRequest request, InferDone done) const {
  // The callback keeps the inputs' owners alive.
  bound.done = [this, request = std::move(request),
                done = std::move(done)](const absl::StatusOr<Response>& computed) {
    if (!computed.ok()) return done(computed.status());
    done(WithinMemory([&]() -> absl::StatusOr<InferResponse> {
      return CopyResponse(*computed, model_.signature, request);
    }));
  };
  scheduler_.Submit(model_, std::make_unique<Request>(std::move(bound)));
}

size_t DeviceModel::window() const {
  return kSlotsPerDevice * scheduler_.device_count() * model_.queue.max_batch_items;
}

bool DeviceModel::HasAmpleRoom(const InferRequest& request) const {
  const bool has_rows =
      model_.signature.batched && !request.inputs.empty() && !request.inputs[0].shape.empty();
  return HasAmpleRoom(
      has_rows ? std::clamp<int64_t>(request.inputs[0].shape[0], 1, model_.queue.max_batch_items)
               : 1,
      request.held_bytes);
}

absl::StatusOr<InferResponse> DeviceModel::RunAlone(const Tensor& input) const {
  std::promise<absl::StatusOr<InferResponse>> outcome;
  auto result = outcome.get_future();
  const auto done = [&outcome](absl::StatusOr<InferResponse> response) {
    auto owned = std::move(outcome);  // The caller may return before set_value does.
    owned.set_value(std::move(response));
  };
  Submit({.inputs = {InferTensor::Of(model_.signature.inputs[0].name, input)},
          .urgency = {.priority = 1}},
         /*run_alone=*/true, done);
  return result.get();
}

}  // namespace inferry
