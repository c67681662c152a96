#include "server/servable/host_stage.h"

#include "server/base/within_memory.h"

namespace inferry {

struct Pipeline::Run {
  InferRequest request;
  InferDone done;
  std::function<absl::Status(InferResponse&)> postprocess;
  Duration preprocessing{};
};

void Pipeline::Infer(InferRequest request, InferDone done) const {
  const auto run = std::make_shared<Run>(Run{std::move(request), std::move(done)});
  const absl::Status status =
      pool_.Admit(JobFor(model_, run->request, [this, run] { Preprocess(run); }));
  if (!status.ok()) run->done(status);
}

bool Pipeline::HasAmpleRoom(const InferRequest& request) const {
  // All requests in the pool may be on their way to this model's queue.
  return pool_.HasAmpleRoom(model_.hosted().name, request.held_bytes) &&
         model_.HasAmpleRoom(pool_.CountUnfinished(model_.hosted().name) + 1, request.held_bytes);
}

HostPool::Job JobFor(const DeviceModel& owner, const InferRequest& request,
                     std::function<void()> work) {
  const HostedModel& model = owner.hosted();
  return {model.name, std::move(work), request.held_bytes,
          model.queue.RankOf(request.urgency.priority)};
}

void Pipeline::Preprocess(const std::shared_ptr<Run>& run) const {
  const TimePoint start = Clock::now();
  if (const absl::Status status = pool_.CheckStillWanted(run->request); !status.ok())
    return run->done(status);
  auto prepared = WithinMemory([&] { return stage_->Preprocess(run->request); });
  if (!prepared.ok()) return run->done(prepared.status());
  run->preprocessing = Clock::now() - start;
  run->postprocess = std::move(prepared->postprocess);

  const InferRequest& request = run->request;
  InferRequest next = {.inputs = std::move(prepared->inputs),
                       .urgency = request.urgency,
                       .cancelled = request.cancelled,
                       .held_bytes = request.held_bytes,
                       .is_admitted = request.is_admitted,
                       .memory = prepared->memory};
  for (const InferTensor& input : next.inputs)
    next.held_bytes += static_cast<int64_t>(TotalSize(input.data));
  if (!run->postprocess) next.outputs = request.outputs;
  model_.Infer(std::move(next), std::bind_front(&Pipeline::Postprocess, this, run));
}

void Pipeline::Postprocess(const std::shared_ptr<Run>& run,
                           absl::StatusOr<InferResponse> response) const {
  if (response.ok()) response->stats.preprocessing = run->preprocessing;
  if (!response.ok() || !run->postprocess) return run->done(std::move(response));
  // This is the scheduler's thread, which must not be kept.
  pool_.Continue(JobFor(model_, run->request, [run, result = *std::move(response)]() mutable {
    const absl::Status status = WithinMemory([&] { return run->postprocess(result); });
    return status.ok() ? run->done(std::move(result)) : run->done(status);
  }));
}

}  // namespace inferry
