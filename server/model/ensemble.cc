#include "server/model/ensemble.h"

#include <algorithm>
#include <list>
#include <map>
#include <ranges>
#include <set>

#include "engine/base/status_macros.h"
#include "engine/base/text.h"

namespace inferry {
namespace {

absl::Status CheckFits(const InferTensor& tensor, const ServedPort& port) {
  if (tensor.dtype == port.dtype && Compatible(tensor.shape, port.shape)) return absl::OkStatus();
  return InvalidArgument("it is ", ConfigTypeOf(tensor.dtype), " ", ToString(tensor.shape),
                         ", and the config has ", ConfigTypeOf(port.dtype), " ",
                         ToString(port.shape));
}

}  // namespace

absl::Status EnsembleContext::Begin(const InferRequest& request) {
  const std::lock_guard lock(mutex_);
  if (is_closed_ && !request.is_ensemble_step)
    return absl::UnavailableError("the server is shutting down");
  ++running_;
  return absl::OkStatus();
}

void EnsembleContext::End() {
  const std::lock_guard lock(mutex_);
  if (--running_ == 0) is_idle_.notify_all();
}

void EnsembleContext::CloseAndWait(TimePoint deadline) {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  is_idle_.wait_until(lock, deadline, [&] { return running_ == 0; });
}

struct Ensemble::Run {
  struct Call {
    const EnsembleGraph::Step* step;
    InferRequest request;
  };

  void Take(const EnsembleGraph::Step& step, absl::StatusOr<InferResponse> response) {
    --running;
    status.Update(response.status());
    if (!response.ok()) return;
    stats.Add(response->stats);
    claims.push_back(response->memory);
    for (InferTensor& output : response->outputs)
      tensors[step.outputs.at(output.name)] = std::move(output);
  }

  InferRequest request;
  InferDone done;
  std::mutex mutex;  // Guards the rest.
  std::list<Call> waiting;
  size_t running = 0;
  std::map<std::string, InferTensor> tensors;
  std::vector<MemoryClaim> claims;  // For those.
  InferStats stats;
  absl::Status status;
};

void Ensemble::Infer(InferRequest request, InferDone done) const {
  absl::Status status = CheckInputs(request);
  if (status.ok()) status = context_.Begin(request);
  if (!status.ok()) return done(status);
  const auto run = std::make_shared<Run>();
  for (const InferTensor& input : request.inputs) run->tensors[input.name] = input;
  run->request = std::move(request);
  run->done = std::move(done);
  Plan(*run);
  Advance(run, std::unique_lock(run->mutex));
}

bool Ensemble::HasAmpleRoom(const InferRequest& request) const {
  return std::ranges::all_of(graph_.steps, [&](const EnsembleGraph::Step& step) {
    return context_.router().HasAmpleRoom(step.model, step.version,
                                          {.held_bytes = request.held_bytes});
  });
}

absl::Status Ensemble::CheckInputs(const InferRequest& request) const {
  for (const InferTensor& input : request.inputs) {
    const auto port = std::ranges::find(ports_.inputs, input.name, &ServedPort::name);
    if (port == ports_.inputs.end())
      return InvalidArgument("there is no input ", Quoted(input.name), "; the inputs are ",
                             QuotedNames(ports_.inputs));
    RETURN_IF_ERROR(Annotate(CheckFits(input, *port), "input " + Quoted(input.name)));
    if (max_batch_size_ == 0) continue;
    if (input.shape[0] > max_batch_size_)
      return InvalidArgument("the request has ", input.shape[0], " rows and the limit is ",
                             max_batch_size_, "; split it or raise max_batch_size in config.pbtxt");
    if (input.shape[0] != request.inputs[0].shape[0])
      return InvalidArgument("the inputs differ in their numbers of rows");
  }
  for (const ServedPort& port : ports_.inputs) {
    if (std::ranges::count(request.inputs, port.name, &InferTensor::name) != 1)
      return InvalidArgument("the request must have the input ", Quoted(port.name), " once");
  }
  return absl::OkStatus();
}

// Lists the steps that the wanted outputs depend on.
void Ensemble::Plan(Run& run) const {
  const std::vector<RequestedOutput>& wanted = run.request.outputs;
  std::set<std::string> read;
  for (const EnsembleGraph::Step& step : std::views::reverse(graph_.steps)) {
    InferRequest request = run.request.Step(/*is_first=*/true);
    for (const auto& [port, tensor] : step.outputs) {
      const auto output = std::ranges::find(wanted, tensor, &RequestedOutput::name);
      if (read.contains(tensor)) {
        request.outputs.push_back({port});
      } else if (output != wanted.end()) {
        // Without labels of the ensemble's, the member classifies with its own.
        const bool has_labels =
            !std::ranges::find(ports_.outputs, tensor, &ServedPort::name)->labels.empty();
        request.outputs.push_back({port, has_labels ? 0 : output->classes});
      }
    }
    if (request.outputs.empty()) continue;
    for (const auto& [port, tensor] : step.inputs) read.insert(tensor);
    request.parameters = run.request.parameters;
    request.timeout_us = run.request.timeout_us;
    request.is_ensemble_step = true;
    run.waiting.push_front({&step, std::move(request)});
  }
}

void Ensemble::Advance(const std::shared_ptr<Run>& run, std::unique_lock<std::mutex> lock) const {
  std::vector<Run::Call> calls;
  const auto exists = [&](const auto& input) { return run->tensors.contains(input.second); };
  for (auto call = run->waiting.begin(); run->status.ok() && call != run->waiting.end();) {
    if (!std::ranges::all_of(call->step->inputs, exists)) {
      ++call;
      continue;
    }
    for (const auto& [port, tensor] : call->step->inputs)
      call->request.inputs.emplace_back(run->tensors[tensor]).name = port;
    calls.push_back(std::move(*call));
    call = run->waiting.erase(call);
  }
  run->running += calls.size();
  const bool is_over = run->running == 0;
  lock.unlock();
  // The ensemble may be gone as soon as the last of these has been sent.
  for (Run::Call& call : calls) {
    const EnsembleGraph::Step* step = call.step;
    call.request.arrived = Clock::now();
    context_.router().Infer(step->model, step->version, std::move(call.request),
                            [this, run, step](absl::StatusOr<InferResponse> response) {
                              std::unique_lock own(run->mutex);
                              run->Take(*step, std::move(response));
                              Advance(run, std::move(own));
                            });
  }
  if (!is_over) return;
  context_.End();
  std::exchange(run->done, nullptr)(Answer(*run));
}

absl::StatusOr<InferResponse> Ensemble::Answer(Run& run) const {
  RETURN_IF_ERROR(run.status);
  InferResponse response = {.stats = run.stats, .memory = run.request.memory.Sibling()};
  int64_t bytes = 0;
  for (const RequestedOutput& wanted : run.request.outputs) {
    InferTensor& output = response.outputs.emplace_back(std::move(run.tensors[wanted.name]));
    output.name = wanted.name;
    bytes += TotalSize(output.data);
    if (wanted.classes > 0 && output.is_bytes()) continue;
    const ServedPort& port = *std::ranges::find(ports_.outputs, wanted.name, &ServedPort::name);
    output.shape = FitBatchAxis(output.shape, port.shape);
    RETURN_IF_ERROR(Annotate(CheckFits(output, port), "output " + Quoted(output.name)));
  }
  run.tensors.clear();
  run.claims.clear();
  response.memory.Set(bytes);
  return response;
}

}  // namespace inferry
