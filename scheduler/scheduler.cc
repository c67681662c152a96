#include "scheduler/scheduler.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "engine/core/status_macros.h"
#include "scheduler/precompile.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

absl::Status ShuttingDown() { return absl::UnavailableError("the server is shutting down"); }

}  // namespace

Scheduler::Scheduler(WorkerOptions options, SchedulerObserver& observer, int devices)
    : options_(std::move(options)),
      observer_(observer),
      wake_event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      stop_event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      dispatcher_(devices) {}

absl::StatusOr<std::unique_ptr<Scheduler>> Scheduler::Create(const std::vector<DeviceSpec>& devices,
                                                             const WorkerOptions& options,
                                                             SchedulerObserver& observer) {
  auto scheduler =
      absl::WrapUnique(new Scheduler(options, observer, static_cast<int>(devices.size())));
  if (!scheduler->wake_event_.valid() || !scheduler->stop_event_.valid())
    return ErrnoError("cannot create an eventfd");
  DeviceWorker::Listener& listener = *scheduler;
  for (int i = 0; i < std::ssize(devices); ++i) {
    scheduler->workers_.push_back(
        std::make_unique<DeviceWorker>(i, devices[i], options, listener, observer));
  }
  scheduler->thread_ = std::thread(&Scheduler::Loop, scheduler.get());
  return scheduler;
}

absl::StatusOr<const HostedModel*> Scheduler::LoadModel(HostedModel given) {
  auto model = std::make_unique<HostedModel>(std::move(given));
  ASSIGN_OR_RETURN(std::vector<int> devices, CompileForDevices(*model));
  if (!model->signature.batched || model->signature.fixed_rows > 1)
    model->queue.max_batch_items = model->signature.fixed_rows;

  const absl::MutexLock lock(&mutex_);
  const int id = model->id = static_cast<int>(models_.size());
  dispatcher_.AddModel(id, model->queue, model->signature);
  const ModelEntry& entry =
      models_[id] = {.model = std::move(model), .devices_to_tell = std::move(devices)};
  eventfd_write(wake_event_.get(), 1);
  if (!stop_by_) mutex_.Await(absl::Condition(&entry.settled));
  if (stop_by_) return absl::CancelledError(ShuttingDown().message());
  RETURN_IF_ERROR(entry.outlook);
  return entry.model.get();
}

// Returns the devices that can run the model. Parts of one CPU share a compilation.
absl::StatusOr<std::vector<int>> Scheduler::CompileForDevices(HostedModel& model) {
  std::map<int, absl::Status> results;
  std::vector<int> devices;
  for (int i = 0; i < std::ssize(workers_); ++i) {
    const DeviceSpec& spec = workers_[i]->spec();
    if (!results.contains(spec.number)) {
      absl::StatusOr<Signature> signature = Precompile(model, spec, options_, stop_event_.get());
      if (absl::IsCancelled(signature.status())) return signature.status();
      results[spec.number] = signature.status();
      if (signature.ok()) model.signature = *std::move(signature);
    }
    if (results[spec.number].ok()) devices.push_back(i);
  }
  if (devices.empty()) return results.begin()->second;
  for (const auto& [number, status] : results) {
    if (!status.ok())
      spdlog::warn("device {} cannot run model {}: {}", number, model.name,
                   std::string(status.message()));
  }
  return devices;
}

bool Scheduler::IsReady(const HostedModel& model) {
  const absl::MutexLock lock(&mutex_);
  return !stop_by_ && dispatcher_.IsLoadedAnywhere(model.id);
}

void Scheduler::Submit(const HostedModel& model, std::unique_ptr<Request> request) {
  absl::Status status;
  {
    const absl::MutexLock lock(&mutex_);
    status = stop_by_ ? ShuttingDown() : models_.at(model.id).outlook;
    if (status.ok()) status = dispatcher_.queue(model.id).Push(request, Clock::now());
    ReportQueue(model.id);
  }
  if (status.ok()) {
    eventfd_write(wake_event_.get(), 1);
  } else {
    request->done(status);
  }
}

void Scheduler::Stop(Duration grace) {
  if (!thread_.joinable()) return;
  {
    const absl::MutexLock lock(&mutex_);
    stop_by_ = Clock::now() + grace;
    dispatcher_.Hurry();
  }
  eventfd_write(stop_event_.get(), 1);
  eventfd_write(wake_event_.get(), 1);
  thread_.join();
}

void Scheduler::Loop() {
  while (true) {
    AnnounceNewModels();
    DispatchBatches();
    ReviewModels();
    if (IsFinished()) break;
    WaitForEvents();
  }
  const absl::Status late =
      absl::UnavailableError("the server shut down before the request was done");
  for (const auto& worker : workers_) worker->Stop(late);
  int models = 0;
  {
    const absl::MutexLock lock(&mutex_);
    for (auto& [id, entry] : models_) entry.settled = true;
    models = static_cast<int>(models_.size());
  }
  for (int id = 0; id < models; ++id) FailWaiting(id, late);
}

void Scheduler::AnnounceNewModels() {
  std::vector<std::pair<int, const HostedModel*>> news;
  {
    const absl::MutexLock lock(&mutex_);
    for (auto& [id, entry] : models_) {
      for (const int device : std::exchange(entry.devices_to_tell, {}))
        news.emplace_back(device, entry.model.get());
    }
  }
  for (const auto& [device, model] : news) workers_[device]->AddModel(*model);
}

// Requests wait through a restart, but not for a model that no device is going to have.
void Scheduler::ReviewModels() {
  std::vector<std::pair<int, absl::Status>> hopeless;
  {
    const absl::MutexLock lock(&mutex_);
    for (auto& [id, entry] : models_) {
      if (!entry.devices_to_tell.empty()) continue;
      bool hopeful = false;
      bool loading = false;
      absl::Status failure;
      for (const auto& worker : workers_) {
        const absl::Status outlook = worker->Outlook(id);
        hopeful |= outlook.ok();
        loading |= outlook.ok() && !worker->IsLoaded(id);
        failure.Update(outlook);
      }
      entry.settled |= !loading;
      entry.outlook = hopeful ? absl::OkStatus() : absl::UnavailableError(failure.message());
      if (!hopeful) hopeless.emplace_back(id, entry.outlook);
    }
  }
  for (const auto& [id, status] : hopeless) FailWaiting(id, status);
}

void Scheduler::DispatchBatches() {
  while (true) {
    std::optional<Dispatcher::Assignment> assignment;
    {
      const absl::MutexLock lock(&mutex_);
      assignment = dispatcher_.Next(Clock::now());
      if (!assignment) return;
      ReportQueue(assignment->batch.model);
    }
    workers_[assignment->device]->Run(std::move(assignment->batch));
  }
}

bool Scheduler::IsFinished() {
  const absl::MutexLock lock(&mutex_);
  return stop_by_ && (dispatcher_.IsIdle() || Clock::now() >= *stop_by_);
}

std::optional<TimePoint> Scheduler::WakeTime() {
  const absl::MutexLock lock(&mutex_);
  TimePoint earliest = std::min(stop_by_.value_or(TimePoint::max()),
                                dispatcher_.WakeTime().value_or(TimePoint::max()));
  for (const auto& worker : workers_) earliest = std::min(earliest, worker->wake_time());
  return earliest == TimePoint::max() ? std::nullopt : std::optional(earliest);
}

void Scheduler::WaitForEvents() {
  std::vector<pollfd> watched;
  watched.reserve(workers_.size() + 1);
  for (const auto& worker : workers_) watched.push_back({worker->fd(), POLLIN, 0});
  watched.push_back({wake_event_.get(), POLLIN, 0});
  const std::optional<TimePoint> wake_time = WakeTime();
  const timespec timeout = absl::ToTimespec(absl::FromChrono(
      std::max<Duration>(wake_time.value_or(TimePoint()) - Clock::now(), Duration())));
  ppoll(watched.data(), watched.size(), wake_time ? &timeout : nullptr, nullptr);

  if (eventfd_t count = 0; watched.back().revents != 0) eventfd_read(wake_event_.get(), &count);
  for (size_t i = 0; i < workers_.size(); ++i) {
    if (watched[i].revents != 0) workers_[i]->OnReadable();
    if (workers_[i]->wake_time() <= Clock::now()) workers_[i]->OnTimer();
  }
}

void Scheduler::FailWaiting(int model, const absl::Status& status) {
  std::vector<Batch> batches;
  {
    const absl::MutexLock lock(&mutex_);
    for (BatchQueue& queue = dispatcher_.queue(model); !queue.empty();)
      batches.push_back(queue.Pop());
    ReportQueue(model);
  }
  for (Batch& batch : batches) batch.Fail(status);
}

void Scheduler::OnLoaded(int device, int model) {
  const absl::MutexLock lock(&mutex_);
  dispatcher_.SetLoaded(device, model);
}

void Scheduler::OnBatchEnded(int device, Batch unanswered) {
  const absl::MutexLock lock(&mutex_);
  dispatcher_.Finish(device);
  if (unanswered.requests.empty()) return;
  dispatcher_.queue(unanswered.model).Return(std::move(unanswered.requests));
  ReportQueue(unanswered.model);
}

void Scheduler::OnWorkerLost(int device) {
  const absl::MutexLock lock(&mutex_);
  dispatcher_.Reset(device);
}

void Scheduler::ReportQueue(int model) {
  observer_.OnQueueItems(models_.at(model).model->name, dispatcher_.queue(model).items());
}

}  // namespace inferry
