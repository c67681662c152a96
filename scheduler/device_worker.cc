#include "scheduler/device_worker.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/core/status_macros.h"
#include "scheduler/dispatcher.h"
#include "scheduler/ipc/messages.h"
#include "scheduler/precompile.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

// A request, a model or a device that has cost this many workers is taken for the cause.
constexpr int kMostWorkersLost = 3;
constexpr std::chrono::minutes kOpenLimit(2);

Duration BackOff(int failures, int most_doublings) {
  if (failures == 0) return {};
  return std::chrono::milliseconds(100) * (1 << std::min(failures - 1, most_doublings));
}

}  // namespace

DeviceWorker::DeviceWorker(int index, DeviceSpec spec, WorkerOptions options, Listener& listener,
                           SchedulerObserver& observer)
    : index_(index),
      spec_(std::move(spec)),
      options_(std::move(options)),
      listener_(listener),
      observer_(observer) {}

void DeviceWorker::AddModel(const HostedModel& model) {
  models_.emplace(model.id, ModelState{.model = &model});
  if (process_ == nullptr) return;
  if (const absl::Status status = LoadNextModel(); !status.ok()) Replace(status);
}

absl::Status DeviceWorker::Outlook(int model) const {
  const auto found = models_.find(model);
  if (found == models_.end())
    return absl::UnavailableError(absl::StrCat("device ", spec_.label, " does not have the model"));
  return Annotate(failed_starts_ >= kMostWorkersLost ? last_loss_ : found->second.failure,
                  absl::StrCat("device ", spec_.label));
}

bool DeviceWorker::IsLoaded(int model) const {
  return models_.contains(model) && models_.at(model).loaded;
}

TimePoint DeviceWorker::wake_time() const {
  if (process_ == nullptr) return start_time_;
  TimePoint earliest = pending_.empty() ? TimePoint::max() : pending_.front().deadline;
  if (IsPreparing()) return earliest;
  for (const auto& [id, state] : models_) {
    if (!state.loaded) earliest = std::min(earliest, state.next_load);
  }
  return earliest;
}

void DeviceWorker::OnTimer() {
  if (process_ != nullptr && !pending_.empty() && pending_.front().deadline <= Clock::now()) {
    return Replace(
        absl::DeadlineExceededError("the worker hangs in opening the device or loading a model"));
  }
  if (const absl::Status status = process_ == nullptr ? Launch() : LoadNextModel(); !status.ok())
    Replace(status);
}

absl::Status DeviceWorker::Launch() {
  if (!last_loss_.ok()) observer_.OnWorkerRestart(spec_.label);
  pending_.push_back({.kind = Pending::Kind::kOpen, .deadline = Clock::now() + kOpenLimit});
  std::vector<int> fds;
  for (int i = 0; i < kSlotsPerDevice; ++i) {
    ASSIGN_OR_RETURN(SharedMemory slot, SharedMemory::Create());
    fds.push_back(slots_.emplace_back(std::move(slot)).fd());
  }
  ASSIGN_OR_RETURN(process_, WorkerProcess::Start(options_.program));

  return process_->Send(OpenCommand(spec_, options_), fds);
}

bool DeviceWorker::IsPreparing() const {
  return std::ranges::any_of(
      pending_, [](const Pending& pending) { return pending.kind != Pending::Kind::kRun; });
}

// One at a time, so that batches of loaded models get their turn in between.
absl::Status DeviceWorker::LoadNextModel() {
  if (IsPreparing()) return absl::OkStatus();
  for (const auto& [id, state] : models_) {
    if (state.loaded || state.next_load > Clock::now()) continue;
    pending_.push_back(
        {.kind = Pending::Kind::kLoad, .model = id, .deadline = Clock::now() + kLoadLimit});
    return process_->Send(state.model->LoadCommand(), state.model->LoadFds());
  }
  return absl::OkStatus();
}

void DeviceWorker::GiveUpLoading(ModelState& state, const absl::Status& reason) {
  spdlog::error("device {} cannot load model {}: {}", spec_.label, state.model->name,
                std::string(reason.message()));
  state.failure = reason;
  // Rarely in the end, since each try may cost the other models their worker.
  state.next_load =
      state.has_loaded ? Clock::now() + BackOff(state.failed_loads, 12) : TimePoint::max();
}

void DeviceWorker::Run(Batch batch) {
  int slot = 0;
  while (std::ranges::any_of(pending_, [&](const Pending& pending) {
    return pending.kind == Pending::Kind::kRun && pending.slot == slot;
  }))
    ++slot;
  const HostedModel& model = *models_.at(batch.model).model;
  Collation collation = Arrange(model.signature, model.queue, batch);
  absl::StatusOr<worker::RunBatch> run = Collate(model.signature, batch, collation, slots_[slot]);
  if (!run.ok()) return Reject(std::move(batch), collation, collation.parts.size(), run.status());
  worker::Command command;
  run->set_slot(slot);
  *command.mutable_run_batch() = *std::move(run);
  pending_.push_back({Pending::Kind::kRun, model.id, slot, std::move(batch), std::move(collation)});
  if (const absl::Status status = process_->Send(std::move(command)); !status.ok()) Replace(status);
}

void DeviceWorker::OnReadable() {
  const absl::StatusOr<worker::Reply> reply = process_->Receive();
  if (const absl::Status status = reply.ok() ? Handle(*reply) : reply.status(); !status.ok())
    Replace(status);
}

absl::Status DeviceWorker::Handle(const worker::Reply& reply) {
  observer_.OnDeviceMemory(spec_.label, reply.device_memory_bytes());
  Pending& pending = pending_.front();
  if (pending.kind == Pending::Kind::kRun) {
    RETURN_IF_ERROR(HandleBatch(reply, pending));
  } else if (pending.kind == Pending::Kind::kOpen) {
    RETURN_IF_ERROR(ReadStatus(reply));
    failed_starts_ = 0;
    observer_.OnWorkerState(spec_.label, true);
    spdlog::info(
        "device {}: worker {} runs {}{}", spec_.label, process_->pid(), spec_.info.name,
        spec_.cores.empty() ? "" : absl::StrCat(" on cores ", absl::StrJoin(spec_.cores, ",")));
  } else {
    ModelState& state = models_.at(pending.model);
    if (const absl::Status status = ReadStatus(reply); status.ok()) {
      state = {.model = state.model, .loaded = true, .has_loaded = true};
      listener_.OnLoaded(index_, pending.model);
    } else {
      ++state.failed_loads;
      GiveUpLoading(state, status);
    }
  }
  pending_.pop_front();
  return LoadNextModel();
}

absl::Status DeviceWorker::HandleBatch(const worker::Reply& reply, Pending& pending) {
  const absl::Status status = ReadStatus(reply);
  if (absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status)) {
    Reject(std::move(pending.batch), pending.collation, reply.batch().parts_size(), status);
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(status);
  const HostedModel& model = *models_.at(pending.model).model;
  ASSIGN_OR_RETURN(std::vector<Response> responses,
                   Split(model.signature, pending.batch, pending.collation, reply.batch(),
                         slots_[pending.slot]));
  observer_.OnBatch(model.name, spec_.label, pending.batch.items, pending.collation.padding_ratio,
                    responses[0].timings);
  for (size_t i = 0; i < responses.size(); ++i) {
    responses[i].device = spec_.label;
    pending.batch.requests[i]->done(std::move(responses[i]));
  }
  listener_.OnBatchEnded(index_, {.model = pending.model});
  return absl::OkStatus();
}

// `part` is the one that was refused, or past the last if it was the batch as a whole. A size that
// the model cannot take fails those who sent it. Requests that may only have failed together run
// again one at a time, and the others as usual.
void DeviceWorker::Reject(Batch batch, const Collation& collation, size_t part,
                          const absl::Status& status) {
  // A lone request may have been filled up to a listed size, which it is not the second time.
  const bool is_alone = batch.requests.size() == 1 && batch.requests[0]->run_alone;
  for (size_t i = 0; i < batch.requests.size(); ++i) {
    const Collation::Seat& seat = collation.seats[i];
    if (is_alone || (seat.own_part == part && absl::IsInvalidArgument(status))) {
      std::exchange(batch.requests[i], nullptr)->done(status);
    } else if (part >= collation.parts.size() || seat.part == part || seat.own_part == part) {
      batch.requests[i]->run_alone = true;
    }
  }
  std::erase(batch.requests, nullptr);
  listener_.OnBatchEnded(index_, std::move(batch));
}

void DeviceWorker::Replace(const absl::Status& reason) {
  process_.reset();
  slots_.clear();
  last_loss_ = absl::UnavailableError(reason.message());

  spdlog::error("device {}: {}; starting another worker", spec_.label,
                std::string(reason.message()));
  observer_.OnWorkerState(spec_.label, false);
  observer_.OnDeviceMemory(spec_.label, 0);

  if (!pending_.empty()) Blame(pending_.front(), reason);
  start_time_ = Clock::now() + BackOff(failed_starts_, 7);
  for (Pending& pending : std::exchange(pending_, {})) {
    if (pending.kind == Pending::Kind::kRun)
      listener_.OnBatchEnded(index_, std::move(pending.batch));
  }
  for (auto& [id, state] : models_) state.loaded = false;
  listener_.OnWorkerLost(index_);
}

// Counts a lost worker against what it was doing.
void DeviceWorker::Blame(Pending& pending, const absl::Status& reason) {
  const absl::Status verdict = absl::InternalError(absl::StrCat(
      kMostWorkersLost, " workers were lost on it; the last time, ", reason.message()));
  if (pending.kind == Pending::Kind::kOpen) ++failed_starts_;
  if (pending.kind == Pending::Kind::kLoad) {
    DiscardDriverCache(options_);
    ModelState& state = models_.at(pending.model);
    if (++state.failed_loads >= kMostWorkersLost) GiveUpLoading(state, verdict);
  }
  std::erase_if(pending.batch.requests, [&](const std::unique_ptr<Request>& request) {
    request->run_alone = true;
    if (++request->workers_lost < kMostWorkersLost) return false;
    request->done(Annotate(verdict, "the request was given up"));
    return true;
  });
}

void DeviceWorker::Stop(const absl::Status& reason) {
  process_.reset();
  for (Pending& pending : std::exchange(pending_, {})) pending.batch.Fail(reason);
}

}  // namespace inferry
