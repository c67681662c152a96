#include "scheduler/scheduler.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <set>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/time/time.h"
#include "engine/base/status_macros.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

constexpr TimePoint kAtOnce = TimePoint();
constexpr std::chrono::seconds kUnloadPatience(5);
// Copying more would keep a caller from its sockets for too long.
constexpr int64_t kMostBytesForCaller = int64_t{4} << 20;

// An answer may submit the next request.
thread_local bool has_turn = false;

absl::Status ShuttingDown() { return absl::UnavailableError("the server is shutting down"); }

void Answer(const std::vector<Refusal>& refusals) {
  for (const auto& [request, reason] : refusals) request->done(reason);
}

}  // namespace

Scheduler::Scheduler(std::vector<DeviceSpec> devices, WorkerOptions options)
    : devices_(std::move(devices)),
      options_(std::move(options)),
      wake_event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      stop_event_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      dispatcher_(static_cast<int>(devices_.size())) {}

absl::StatusOr<std::unique_ptr<Scheduler>> Scheduler::Create(const std::vector<DeviceSpec>& devices,
                                                             const WorkerOptions& options,
                                                             SchedulerObserver& observer) {
  auto scheduler = absl::WrapUnique(new Scheduler(devices, options));
  if (!scheduler->wake_event_.valid() || !scheduler->stop_event_.valid())
    return ErrnoError("cannot create an eventfd");
  DeviceWorker::Listener& listener = *scheduler;
  for (int i = 0; i < std::ssize(devices); ++i) {
    scheduler->workers_.push_back(
        std::make_unique<DeviceWorker>(i, devices[i], options, listener, observer));
    // Parts of one CPU share a compilation.
    const int number = devices[i].number;
    if (scheduler->compilers_.contains(number)) continue;
    scheduler->compilers_[number] = std::make_unique<Compiler>(
        devices[i], options, scheduler->stop_event_.get(),
        std::bind_front(&Scheduler::OnCompiled, scheduler.get(), number));
  }
  scheduler->thread_ = std::thread(&Scheduler::Loop, scheduler.get());
  return scheduler;
}

absl::StatusOr<const HostedModel*> Scheduler::LoadModel(HostedModel given) {
  ASSIGN_OR_RETURN(const std::vector<DeviceSpec> chosen, SelectDevices(devices_, given.devices));
  std::vector<int> devices;
  std::set<int> numbers;
  for (const DeviceSpec& device : chosen) {
    devices.push_back(static_cast<int>(
        std::ranges::find(devices_, device.label, &DeviceSpec::label) - devices_.begin()));
    numbers.insert(device.number);
  }

  std::unique_lock lock(mutex_);
  if (stop_by_) return absl::CancelledError(ShuttingDown().message());
  const int id = given.id = next_id_++;
  Deployment& deployment = models_.try_emplace(id, std::move(given), devices).first->second;
  for (const int number : numbers) compilers_.at(number)->Add(deployment.model());
  reviewed_.wait(lock, [&] { return stop_by_ || deployment.state() != ModelState::kLoading; });
  if (stop_by_) return absl::CancelledError(ShuttingDown().message());
  if (deployment.state() == ModelState::kReady) return &deployment.model();
  Drain(deployment);
  return deployment.failure();
}

void Scheduler::Retire(const HostedModel& model) {
  const std::lock_guard lock(mutex_);
  dispatcher_.Retire(model.id);
  Wake();
}

void Scheduler::UnloadModel(const HostedModel& model) {
  const int id = model.id;
  std::unique_lock lock(mutex_);
  Drain(models_.at(id));
  reviewed_.wait_for(lock, kUnloadPatience, [&] { return stop_by_ || !models_.contains(id); });
}

void Scheduler::Drain(Deployment& deployment) {
  deployment.Drain();
  dispatcher_.Retire(deployment.model().id);
  for (const auto& [number, compiler] : compilers_) {
    if (compiler->Withdraw(deployment.model()))
      deployment.OnCompiled(number, absl::CancelledError(), workers_);
  }
  next_review_ = kAtOnce;
  Wake();
}

void Scheduler::OnCompiled(int number, const HostedModel& model,
                           absl::StatusOr<CompiledModel> result) {
  const std::lock_guard lock(mutex_);
  if (models_.at(model.id).OnCompiled(number, std::move(result), workers_))
    dispatcher_.AddModel(model.id, model.queue, model.signature);
  next_review_ = kAtOnce;
  Wake();
}

void Scheduler::AwaitAllDevices(Duration limit, const HostedModel* model) {
  std::unique_lock lock(mutex_);
  reviewed_.wait_for(lock, limit, [&] {
    return stop_by_ || std::ranges::all_of(models_, [&](const auto& entry) {
             return entry.second.is_settled() || (model != nullptr && entry.first != model->id);
           });
  });
}

bool Scheduler::IsReady(const HostedModel& model) {
  const std::lock_guard lock(mutex_);
  const auto found = models_.find(model.id);
  const bool stands_by = found != models_.end() && found->second.stands_by();
  return !stop_by_ && (stands_by || dispatcher_.IsLoadedAnywhere(model.id));
}

void Scheduler::WatchReadiness(std::function<void()> watcher) {
  const std::lock_guard lock(mutex_);
  readiness_watcher_ = std::move(watcher);
  next_review_ = kAtOnce;
  Wake();
}

bool Scheduler::HasAmpleRoom(const HostedModel& model, int64_t items, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  return dispatcher_.queue(model.id).HasAmpleRoom(items, bytes);
}

void Scheduler::Submit(const HostedModel& model, std::unique_ptr<Request> request) {
  std::unique_lock lock(mutex_);
  const bool is_closed = has_ended_ || (stop_by_ && !request->is_admitted);
  const absl::Status status = is_closed ? ShuttingDown() : models_.at(model.id).failure();
  // A failure is on record until the review that follows a model's return.
  if (!status.ok() && (is_closed || !dispatcher_.IsLoadedAnywhere(model.id))) {
    lock.unlock();
    return request->done(status);
  }
  const bool is_lone =
      dispatcher_.IsIdle() && WorkOf(model.signature, request->shape) <= kMostBytesForCaller;
  dispatcher_.Submit(model.id, std::move(request), Clock::now());
  if (models_.at(model.id).stands_by()) next_review_ = kAtOnce;
  ReportQueue(model.id);
  const std::vector<Refusal> refusals = dispatcher_.TakeRefusals();
  lock.unlock();
  Answer(refusals);
  if (!is_lone || !DispatchHere()) Wake();
}

bool Scheduler::DispatchHere() noexcept {
  if (has_turn) return false;
  const std::unique_lock turn(turn_, std::try_to_lock);
  if (!turn) return false;
  has_turn = true;
  DispatchBatches();
  has_turn = false;
  return WakeTime() >= alarm_;
}

uint64_t Scheduler::CountRounds() {
  const uint64_t rounds = rounds_;
  Wake();
  return rounds;
}

void Scheduler::Cancel(const CancelFlag& flag) {
  *flag = true;
  const std::lock_guard lock(mutex_);
  dispatcher_.NoteCancellation();
  Wake();
}

void Scheduler::Stop(Duration grace) {
  if (!thread_.joinable()) return;
  std::map<int, std::unique_ptr<Compiler>> compilers;
  {
    const std::lock_guard lock(mutex_);
    stop_by_ = Clock::now() + grace;
    dispatcher_.Hurry();
    compilers.swap(compilers_);
  }
  reviewed_.notify_all();
  eventfd_write(stop_event_.get(), 1);
  Wake();
  compilers.clear();
  thread_.join();
}

void Scheduler::Wake() const { eventfd_write(wake_event_.get(), 1); }

void Scheduler::AnswerRefused(std::unique_lock<std::mutex> lock) {
  const std::vector<Refusal> refusals = dispatcher_.TakeRefusals();
  if (!refusals.empty()) {
    for (const auto& [id, deployment] : models_) {
      if (deployment.is_compiled()) ReportQueue(id);
    }
  }
  lock.unlock();
  Answer(refusals);
}

void Scheduler::Loop() {
  pthread_setname_np(pthread_self(), "scheduler");
  std::unique_lock turn(turn_);
  has_turn = true;
  while (true) {
    ReviewModels();
    DispatchBatches();
    for (const auto& worker : workers_) {
      if (worker->wake_time() <= Clock::now()) worker->OnTimer();
    }
    if (IsFinished()) break;
    ++rounds_;
    WaitForEvents(turn);
  }
  const absl::Status late =
      absl::UnavailableError("the server shut down before the request was done");
  for (const auto& worker : workers_) worker->Stop(late);
  std::unique_lock lock(mutex_);
  has_ended_ = true;
  for (const auto& [id, deployment] : models_) {
    if (deployment.is_compiled()) dispatcher_.RefuseWaiting(id, late);
  }
  AnswerRefused(std::move(lock));
}

void Scheduler::ReviewModels() {
  std::unique_lock lock(mutex_);
  const TimePoint now = Clock::now();
  if (next_review_ > now) return;
  next_review_ = kNever;
  for (auto& [id, deployment] : models_) {
    next_review_ =
        std::min(next_review_, deployment.Review(workers_, options_.limits.restart_wait, now));
    if (deployment.is_compiled() && !deployment.failure().ok())
      dispatcher_.RefuseWaiting(id, deployment.failure());
    if (deployment.state() == ModelState::kUnloaded) dispatcher_.RemoveModel(id);
  }
  if (std::erase_if(models_, [](const auto& entry) {
        return entry.second.state() == ModelState::kUnloaded;
      }) > 0) {
    for (auto& [id, deployment] : models_) deployment.OnMemoryFreed();
    next_review_ = kAtOnce;
  }
  reviewed_.notify_all();
  const std::function<void()> watcher = readiness_watcher_;
  AnswerRefused(std::move(lock));
  ReviewResidency();
  if (watcher) watcher();
}

void Scheduler::ReviewResidency() {
  TimePoint next = kNever;
  for (const auto& worker : workers_) next = std::min(next, worker->ReviewResidency());
  const std::lock_guard lock(mutex_);
  next_review_ = std::min(next_review_, next);
}

void Scheduler::DispatchBatches() {
  while (true) {
    std::unique_lock lock(mutex_);
    std::optional<Dispatcher::Assignment> next = dispatcher_.Next(Clock::now());
    if (next) ReportQueue(next->batch.model);
    AnswerRefused(std::move(lock));
    if (!next) return;
    workers_[next->device]->Run(std::move(next->batch), next->at_most);
  }
}

bool Scheduler::IsFinished() {
  const std::lock_guard lock(mutex_);
  return stop_by_ && (dispatcher_.IsIdle() || Clock::now() >= *stop_by_);
}

TimePoint Scheduler::WakeTime() {
  const std::lock_guard lock(mutex_);
  TimePoint earliest = std::min({stop_by_.value_or(kNever), next_review_, dispatcher_.wake_time()});
  for (const auto& worker : workers_) earliest = std::min(earliest, worker->wake_time());
  return earliest;
}

void Scheduler::WaitForEvents(std::unique_lock<std::mutex>& turn) {
  std::vector<pollfd> watched;
  watched.reserve(workers_.size() + 1);
  for (const auto& worker : workers_) watched.push_back({worker->fd(), POLLIN, 0});
  watched.push_back({wake_event_.get(), POLLIN, 0});
  const TimePoint now = Clock::now();
  // An alarm that is no longer needed stays, so that callers seldom have to ask for a nearer one.
  alarm_ = std::min(WakeTime(), alarm_ > now ? alarm_ : kNever);
  const timespec timeout =
      absl::ToTimespec(absl::FromChrono(std::max<Duration>(alarm_ - now, Duration())));
  const timespec* const limit = alarm_ == kNever ? nullptr : &timeout;
  turn.unlock();
  ppoll(watched.data(), watched.size(), limit, nullptr);
  turn.lock();

  if (eventfd_t count = 0; watched.back().revents != 0) eventfd_read(wake_event_.get(), &count);
  for (size_t i = 0; i < workers_.size(); ++i) {
    // A caller may have lost the worker meanwhile.
    if (watched[i].revents != 0 && watched[i].fd == workers_[i]->fd()) workers_[i]->OnReadable();
  }
}

bool Scheduler::IsAwaited(int model) {
  const std::lock_guard lock(mutex_);
  return !dispatcher_.queue(model).empty();
}

void Scheduler::OnLoadBegun(int device, Duration expected) {
  const std::lock_guard lock(mutex_);
  dispatcher_.BeginLoad(device, expected, Clock::now());
  next_review_ = kAtOnce;
}

void Scheduler::OnLoadEnded(int device) {
  const std::lock_guard lock(mutex_);
  dispatcher_.EndLoad(device, Clock::now());
  next_review_ = kAtOnce;
}

void Scheduler::OnWarm(int device, int model, const BatchShape& sample, Duration took) {
  const std::lock_guard lock(mutex_);
  dispatcher_.SetLoaded(device, model, sample, took, Clock::now());
  ReportCost(device, model, WorkOf(models_.at(model).model().signature, {1, sample.inputs}));
}

void Scheduler::OnEvicted(int device, int model) {
  const std::lock_guard lock(mutex_);
  models_.at(model).OnEvicted();
  dispatcher_.SetUnloaded(device, model);
  next_review_ = kAtOnce;
}

void Scheduler::OnNoRoom(const Batch& batch) {
  const std::lock_guard lock(mutex_);
  dispatcher_.NoteNoRoom(batch.model, batch.work, Clock::now());
}

void Scheduler::OnBatchEnded(int device, const Batch& batch, std::optional<Duration> worker_time) {
  const std::lock_guard lock(mutex_);
  dispatcher_.EndBatch(device, batch, worker_time, Clock::now());
  if (worker_time) ReportCost(device, batch.model, batch.work / batch.items);
}

void Scheduler::OnUploadTimed(int device, Duration took) {
  const std::lock_guard lock(mutex_);
  dispatcher_.NoteUpload(device, took);
}

void Scheduler::OnBatchWithdrawn(int device) {
  const std::lock_guard lock(mutex_);
  dispatcher_.Withdraw(device);
}

void Scheduler::OnWorkerLost(int device, bool is_fault) {
  const std::lock_guard lock(mutex_);
  const TimePoint now = Clock::now();
  dispatcher_.Lose(device, is_fault, now);
  next_review_ = kAtOnce;
  if (const Duration rest = dispatcher_.device(device).rest_end() - now;
      is_fault && rest > Duration() && devices_.size() > 1) {
    spdlog::warn("device {} keeps failing; for {:.0f} s it gets only what no other device can run",
                 devices_[device].label, Seconds(rest));
  }
}

void Scheduler::OnRunAgain(Batch batch) {
  const std::lock_guard lock(mutex_);
  const int model = batch.model;
  dispatcher_.Return(std::move(batch));
  ReportQueue(model);
}

void Scheduler::OnRequestGivenUp(const Request& request) {
  const std::lock_guard lock(mutex_);
  for (const int device : request.fault_history.devices) dispatcher_.ForgiveFault(device);
}

void Scheduler::ReportQueue(int model) {
  models_.at(model).model().observer->OnQueueItems(dispatcher_.queue(model).items());
}

void Scheduler::ReportCost(int device, int model, int64_t item_work) {
  if (const CostModel* cost = dispatcher_.device(device).cost(model))
    models_.at(model).model().observer->OnCost(devices_[device].label, cost->fixed(),
                                               cost->PerWork(item_work));
}

}  // namespace inferry
