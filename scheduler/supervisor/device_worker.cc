#include "scheduler/supervisor/device_worker.h"

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "scheduler/devices/driver_files.h"
#include "scheduler/devices/memory_budget.h"
#include "scheduler/ipc/messages.h"
#include "scheduler/policy/device_account.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr int kFailedStartsToGiveUp = 3;
constexpr seconds kLongestPause(13);
// A device that opens and loads may be the only one, so its restart backoff stays short. If there
// are others, the dispatcher rests it.
constexpr milliseconds kLongestPauseIfItStarts(800);
constexpr seconds kLongLife(10);
// Short, because waiting for a killed worker blocks the other devices.
constexpr milliseconds kPatienceWithKilled(100);
// A timer that is this late means that the daemon was frozen, and likely its workers too.
constexpr seconds kOverslept(1);
constexpr seconds kFirstLoadGuess(1);
constexpr milliseconds kShortStep(1);
// Earlier requests say little about a step whose sizes follow from the data.
constexpr seconds kUnforeseenStep(3);
// Memory that no batch needs goes back after one or two of these.
constexpr seconds kTrimPeriod(5);

}  // namespace

DeviceWorker::DeviceWorker(int index, DeviceSpec spec, WorkerOptions options, Listener& listener,
                           SchedulerObserver& observer)
    : index_(index),
      spec_(std::move(spec)),
      options_(std::move(options)),
      listener_(listener),
      observer_(observer),
      residency_(options_.residency),
      resident_(options_.memory, MemoryClaim::kResident) {}

bool DeviceWorker::RemoveModel(int model) {
  if (!loads_.contains(model)) return true;
  residency_.Remove(model);
  loads_.SetStandby(model, false, spec_.label);
  const bool is_in_worker = loads_[model].state.loaded || loads_.UnfinishedSince(model) ||
                            std::ranges::count(pending_, model, &Pending::model) > 0;
  loads_[model].is_leaving = true;
  if (!is_in_worker) loads_.Erase(model);
  return !is_in_worker;
}

LoadState DeviceWorker::LoadStateOf(int model) const {
  LoadState state = failed_starts_ > 0
                        ? LoadState{false, last_loss_, failed_starts_ >= kFailedStartsToGiveUp}
                        : loads_[model].state;
  state.trouble = Annotate(state.trouble, absl::StrCat("device ", spec_.label));
  return state;
}

TimePoint DeviceWorker::wake_time() const {
  if (process_ == nullptr) return start_time_;
  const TimePoint watchdog = pending_.empty() ? kNever : taken_up_ + pending_.front().limit;
  return IsPreparing() ? watchdog : std::min({watchdog, loads_.next_try(), trim_time_});
}

void DeviceWorker::OnTimer() {
  if (process_ == nullptr) return ReplaceIfFailed(Launch());
  const TimePoint now = Clock::now();
  if (pending_.empty() || now < taken_up_ + pending_.front().limit)
    return ReplaceIfFailed(trim_time_ <= now && !IsPreparing() ? Trim() : LoadNextModel());
  if (process_->HasNews()) return OnReadable();
  const Pending& pending = pending_.front();
  if (now > taken_up_ + pending.limit + kOverslept) {
    taken_up_ = now;
    return;
  }
  Replace({WorkerLoss::Kind::kHung, absl::DeadlineExceededError(absl::StrFormat(
                                        "the worker did not answer within %.1f s while %s",
                                        Seconds(pending.limit), TaskOf(pending)))});
}

std::string DeviceWorker::TaskOf(const Pending& pending) const {
  if (pending.kind == Pending::Kind::kOpenDevice) return "opening the device";
  if (pending.kind == Pending::Kind::kTrim) return "freeing memory";
  return absl::StrCat(pending.kind == Pending::Kind::kLoad  ? "loading"
                      : pending.kind == Pending::Kind::kRun ? "running"
                                                            : "unloading",
                      " model ", loads_[pending.model].model->name);
}

void DeviceWorker::Await(Pending pending) {
  if (pending_.empty()) taken_up_ = Clock::now();
  pending_.push_back(std::move(pending));
}

bool DeviceWorker::IsPreparing() const {
  return std::ranges::any_of(
      pending_, [](const Pending& pending) { return pending.kind != Pending::Kind::kRun; });
}

bool DeviceWorker::IsInUse(int slot) const {
  return std::ranges::any_of(pending_, [&](const Pending& pending) {
    return pending.kind == Pending::Kind::kRun && pending.slot == slot;
  });
}

absl::Status DeviceWorker::Trim() {
  trim_time_ = kNever;
  Await({Pending::Kind::kTrim, options_.limits.open()});
  worker::Command command;
  command.mutable_trim();
  return process_->Send(std::move(command));
}

// A slot that has taken a batch since then keeps its pages until the next time.
absl::Status DeviceWorker::HandleTrim(const worker::Reply& reply) {
  for (int slot = 0; slot < std::ssize(slots_); ++slot) {
    if (!IsInUse(slot) && std::ranges::count(reply.released_slots(), slot) > 0)
      slots_[slot].Discard();
  }
  RecordMemory();
  trim_time_ = reply.wants_trim() ? Clock::now() + kTrimPeriod : kNever;
  return ReadStatus(reply);
}

absl::Status DeviceWorker::Launch() {
  if (!last_loss_.ok()) observer_.OnWorkerRestart(spec_.label);
  start_time_ = Clock::now();
  const TimeLimits& limits = options_.limits;
  Await(
      {Pending::Kind::kOpenDevice, limits.WatchUpTo(limits.open(), opening_took_, failed_starts_)});
  std::vector<int> fds;
  for (int i = 0; i < kSlotsPerDevice; ++i) {
    ASSIGN_OR_RETURN(SharedMemory slot, SharedMemory::Create());
    fds.push_back(slots_.emplace_back(std::move(slot)).fd());
  }
  ASSIGN_OR_RETURN(process_, WorkerProcess::Start(options_.program));
  return process_->Send(OpenCommand(spec_, options_), fds);
}

// One at a time, so that batches of loaded models get their turn in between.
absl::Status DeviceWorker::LoadNextModel() {
  const ModelLoads::Entry* entry =
      IsPreparing()
          ? nullptr
          : loads_.Due(Clock::now(), [&](int model) { return listener_.IsAwaited(model); });
  if (entry == nullptr) return absl::OkStatus();
  const HostedModel& model = *entry->model;
  const TimeLimits& limits = options_.limits;
  const std::optional<TimePoint> began = loads_.UnfinishedSince(model.id);
  if (entry->must_unload() && !began) {
    Await({Pending::Kind::kUnload, limits.WatchUpTo(limits.load, entry->took, 0), model.id});
    listener_.OnLoadBegun(index_, kShortStep);
    worker::Command command;
    command.mutable_unload_model()->set_model(model.id);
    return process_->Send(std::move(command));
  }
  // A load that shares the device with batches may be slower than ever before. It gets the full
  // limit, unless it keeps other models out of service.
  const Duration whole_limit =
      loads_.HoldsUpOthers(model.id)
          ? limits.WatchUpTo(limits.load, entry->report.load_time, entry->failures)
          : limits.load;
  if (began && Clock::now() - *began > whole_limit) {
    return absl::DeadlineExceededError(absl::StrFormat(
        "the worker has been loading model %s for %.1f s", model.name, Seconds(whole_limit)));
  }
  const bool in_background =
      began || (loads_.has_warm_model() &&
                (entry->has_hung || (entry->failures == 0 && !entry->was_interrupted)));
  // Other models wait for this command. A background load runs the sample at most once per command.
  std::optional<Duration> usual = entry->took;
  if (!usual && loads_.has_warm_model())
    usual = in_background ? entry->report.sample_time : entry->report.load_time;
  Await({Pending::Kind::kLoad, limits.WatchUpTo(limits.load, usual, entry->failures), model.id});
  listener_.OnLoadBegun(index_, in_background ? kShortStep : entry->took.value_or(kFirstLoadGuess));
  worker::Command command = model.LoadCommand(model.external);
  command.mutable_load_model()->set_in_background(in_background);
  return process_->Send(std::move(command), model.LoadFds(model.external));
}

void DeviceWorker::Run(Batch batch, Duration at_most) {
  int slot = 0;
  while (IsInUse(slot)) ++slot;
  ModelLoads::Entry& entry = loads_[batch.model];
  entry.last_used = batch.formed;
  if (!batch.is_probe) residency_.NoteUse(batch.model, batch.formed);
  absl::StatusOr<MemoryClaim> room = ClaimRoom(batch, slot);
  if (!room.ok()) {
    listener_.OnBatchWithdrawn(index_);
    if (batch.requests.size() == 1) return batch.Fail(room.status());
    for (const auto& request : batch.requests) request->wanted_bytes = 0;
    listener_.OnNoRoom(batch);
    return listener_.OnRunAgain(std::move(batch));
  }
  const HostedModel& model = *entry.model;
  Collation collation = Arrange(model.signature, model.queue, batch);
  absl::StatusOr<worker::RunBatch> run = Collate(model.signature, batch, collation, slots_[slot]);
  if (!run.ok()) {
    listener_.OnBatchWithdrawn(index_);
    return Reject(std::move(batch), collation, collation.parts.size(), run.status());
  }
  worker::Command command;
  run->set_slot(slot);
  run->set_yields(batch.yields);
  run->set_overtakes(batch.overtakes);
  const int64_t slot_growth = RecordMemory();
  room->Set(std::max<int64_t>(room->bytes() - slot_growth, batch.wanted_bytes()));
  run->set_room_bytes(room->bytes());
  *command.mutable_run_batch() = *std::move(run);
  if (model.signature.is_data_dependent) at_most = std::max<Duration>(at_most, kUnforeseenStep);
  // If the model could not be warmed, the driver may still compile during this batch.
  const Duration limit =
      entry.is_timed ? options_.limits.Watch(at_most, batch.requests[0]->fault_history.fault_score /
                                                          WorkerLoss::kCrashScore)
                     : options_.limits.load;
  Await({Pending::Kind::kRun,
         limit,
         model.id,
         slot,
         std::move(batch),
         std::move(collation),
         {},
         {},
         *std::move(room)});
  ReplaceIfFailed(process_->Send(std::move(command)));
}

void DeviceWorker::OnReadable() {
  const absl::StatusOr<worker::Reply> reply = process_->Receive();
  if (reply.ok()) return ReplaceIfFailed(Handle(*reply));
  if (process_->was_killed()) return Replace({WorkerLoss::Kind::kKilled, reply.status()});
  const bool was_loading = !pending_.empty() && pending_.front().kind == Pending::Kind::kLoad;
  ReplaceIfFailed(was_loading ? ExplainByFullDisk(reply.status(), options_) : reply.status());
}

absl::Status DeviceWorker::Handle(const worker::Reply& reply) {
  if (reply.is_progress()) {
    return HandleProgress(pending_.front());
  }
  memory_bytes_ = reply.device_memory_bytes();
  arena_bytes_ = std::min(reply.arena_bytes(), memory_bytes_);
  observer_.OnDeviceMemory(spec_.label, memory_bytes_);
  RecordMemory();
  const TimePoint now = Clock::now();
  if (reply.wants_trim()) trim_time_ = std::min(trim_time_, now + kTrimPeriod);
  if (reply.has_overtaken()) return HandleOvertaker(reply);
  Pending& pending = pending_.front();
  pending.batch.overtakes = false;
  const bool was_unloading = pending.kind == Pending::Kind::kUnload;
  RETURN_IF_ERROR(pending.kind == Pending::Kind::kRun      ? HandleBatch(reply, pending)
                  : pending.kind == Pending::Kind::kTrim   ? HandleTrim(reply)
                  : pending.kind == Pending::Kind::kLoad   ? HandleLoad(reply, pending.model)
                  : pending.kind == Pending::Kind::kUnload ? HandleUnload(reply, pending.model)
                                                           : HandleOpen(reply));
  pending_.pop_front();
  taken_up_ = now;
  // A driver keeps some of what it has loaded. With no model in use, a new worker costs nothing.
  if (was_unloading && options_.residency.unloads() && pending_.empty() &&
      loads_.IsEmptyOnDevice()) {
    ForgetProcess();
    last_loss_ = absl::OkStatus();
  }
  return absl::OkStatus();
}

absl::Status DeviceWorker::HandleOvertaker(const worker::Reply& reply) {
  const auto pending = std::find_if(pending_.begin() + 1, pending_.end(),
                                    [](const Pending& other) { return other.batch.overtakes; });
  if (pending == pending_.end() || !pending_.front().batch.yields)
    return absl::DataLossError("the worker ran a batch out of its turn");
  const Duration waited = Clock::now() - std::max(pending->batch.formed, taken_up_);
  spdlog::debug("device {}: a batch of {} has overtaken a longer one", spec_.label,
                loads_[pending->model].model->name);
  RETURN_IF_ERROR(HandleBatch(reply, *pending));
  taken_up_ += std::clamp<Duration>(Duration(reply.batch().worker_ns()), {}, waited);
  pending_.erase(pending);
  return absl::OkStatus();
}

// A loop may never end, so it must not outlive its caller's interest.
absl::Status DeviceWorker::HandleProgress(Pending& pending) {
  if (pending.kind != Pending::Kind::kRun)
    return absl::DataLossError("the worker reported progress outside a batch");
  const TimePoint now = Clock::now();
  pending.run_time += now - std::exchange(taken_up_, now);
  const Request& request = *pending.batch.requests[0];
  if (!pending.abandoned.ok()) return absl::OkStatus();
  if (request.cancelled != nullptr && *request.cancelled) {
    pending.abandoned = absl::CancelledError("the client cancelled the request");
  } else if (now > request.urgency.deadline) {
    pending.abandoned = absl::DeadlineExceededError("the deadline passed while the model ran");
  } else if (pending.run_time > options_.limits.run) {
    pending.abandoned = absl::DeadlineExceededError(
        absl::StrCat("the request has run for ", Seconds(options_.limits.run),
                     " s; run_limit_seconds sets that limit"));
  }
  if (!pending.abandoned.ok()) process_->AbandonCommand();
  return absl::OkStatus();
}

absl::Status DeviceWorker::HandleOpen(const worker::Reply& reply) {
  RETURN_IF_ERROR(ReadStatus(reply));
  failed_starts_ = 0;
  opening_took_ = Clock::now() - taken_up_;
  observer_.OnWorkerState(spec_.label, true);
  spdlog::info(
      "device {}: worker {} runs {}{}", spec_.label, process_->pid(), spec_.info.name,
      spec_.cores.empty() ? "" : absl::StrCat(" on cores ", absl::StrJoin(spec_.cores, ",")));
  return absl::OkStatus();
}

absl::Status DeviceWorker::HandleLoad(const worker::Reply& reply, int id) {
  const HostedModel& model = *loads_[id].model;
  const TimePoint now = Clock::now();
  absl::Status status = ReadStatus(reply);
  // After a device error or a hung build, nothing would load in this worker again.
  if (absl::IsInternal(status) || reply.has_hung_build()) return status;
  if (!status.ok()) {
    spdlog::error("device {} cannot load model {}: {}", spec_.label, model.name,
                  std::string(status.message()));
    loads_.SetStandby(id, false, spec_.label);
    loads_.OnRefused(id, status, now);
    listener_.OnLoadEnded(index_);
    return absl::OkStatus();
  }
  const TimePoint began = loads_.UnfinishedSince(id).value_or(taken_up_);
  if (reply.unfinished()) {
    loads_.OnUnfinished(id, began, now);
    listener_.OnLoadEnded(index_);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const Signature signature, FromMessage(reply.signature()));
  if (signature != model.signature)
    return absl::DataLossError("the worker found other tensors in the model than the compiler did");
  ASSIGN_OR_RETURN(const BatchShape sample, ReadSample(reply, signature));
  if (!loads_[id].has_loaded) LogKernels(reply, loads_[id]);
  loads_.SetStandby(id, false, spec_.label);
  loads_.OnLoaded(id, now - began);
  residency_.NoteLoad(id, now);
  loads_[id].is_timed = reply.has_sample();
  listener_.OnLoadEnded(index_);
  model.observer->OnWarm(spec_.label, true);
  listener_.OnWarm(index_, id, sample,
                   std::clamp<Duration>(Duration(reply.sample_ns()), {}, now - start_time_));
  return absl::OkStatus();
}

void DeviceWorker::LogKernels(const worker::Reply& reply, const ModelLoads::Entry& entry) const {
  const std::string subject = absl::StrCat("model ", entry.model->name, " on ", spec_.label);
  // A worker that finds its kernels in the cache may not repeat the compiling worker's warnings.
  std::vector<std::string> warnings = entry.report.warnings;
  for (const std::string& warning : ReadWarnings(reply)) {
    if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
  }
  for (const std::string& warning : warnings) spdlog::warn("{}: {}", subject, warning);
  spdlog::info("{}: {}", subject, Printable(reply.kernels()));
}

absl::Status DeviceWorker::HandleUnload(const worker::Reply& reply, int id) {
  RETURN_IF_ERROR(ReadStatus(reply));
  ModelLoads::Entry& entry = loads_[id];
  if (std::exchange(entry.state.loaded, false)) entry.model->observer->OnWarm(spec_.label, false);
  if (entry.is_leaving) loads_.Erase(id);
  listener_.OnLoadEnded(index_);
  return absl::OkStatus();
}

absl::Status DeviceWorker::HandleBatch(const worker::Reply& reply, Pending& pending) {
  Batch& batch = pending.batch;
  const absl::Status status = ReadStatus(reply);
  const int64_t offered = std::exchange(pending.room, {}).bytes();
  if (reply.wanted_bytes() > static_cast<uint64_t>(offered)) {
    listener_.OnBatchEnded(index_, batch, std::nullopt);
    for (const auto& request : batch.requests)
      request->wanted_bytes =
          static_cast<int64_t>(std::min<uint64_t>(reply.wanted_bytes(), MemoryLedger::kUnlimited));
    listener_.OnRunAgain(std::move(batch));
    return absl::OkStatus();
  }
  if (absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status)) {
    listener_.OnBatchEnded(index_, batch, std::nullopt);
    Reject(std::move(batch), pending.collation, reply.batch().parts_size(),
           pending.abandoned.ok() ? status : pending.abandoned);
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(status);
  ModelLoads::Entry& entry = loads_[pending.model];
  const HostedModel& model = *entry.model;
  ASSIGN_OR_RETURN(std::vector<Response> responses,
                   Split(model.signature, batch, pending.collation, reply.batch(),
                         Clock::now() - batch.formed, slots_[pending.slot]));
  fruitless_workers_ = 0;
  if (!MapsTransfers(options_.transfer, spec_.info))
    listener_.OnUploadTimed(index_, Duration(responses[0].timings.h2d_ns));
  if (reply.batch().was_sent_ahead())
    spdlog::debug("device {}: a batch of {} was uploaded ahead of its turn", spec_.label,
                  model.name);
  listener_.OnBatchEnded(index_, batch, Duration(responses[0].worker_ns));
  if (!std::exchange(entry.is_timed, true) && entry.is_resident)
    listener_.OnWarm(index_, model.id, {batch.items, batch.requests[0]->extents},
                     Clock::now() - taken_up_);
  if (batch.is_probe) return absl::OkStatus();
  residency_.NoteUse(model.id, Clock::now());
  model.observer->OnBatch(spec_.label, batch.items, pending.collation.padding_ratio,
                          responses[0].timings);
  ++batches_answered_;
  for (size_t i = 0; i < responses.size(); ++i) {
    responses[i].device = spec_.label;
    responses[i].batch_id = batches_answered_;
    batch.requests[i]->done(std::move(responses[i]));
  }
  return absl::OkStatus();
}

// `part` is the refused part, or past the end if the whole batch was refused. Requests with a size
// that the model cannot take fail. Those that may have failed only in combination are retried one
// at a time, and the rest are requeued.
void DeviceWorker::Reject(Batch batch, const Collation& collation, size_t part,
                          const absl::Status& status) {
  // A single request may have been filled up to a listed batch size. Its retry is not.
  const bool is_alone = batch.requests.size() == 1 && batch.requests[0]->run_alone;
  for (size_t i = 0; i < batch.requests.size(); ++i) {
    const Collation::PartPosition& seat = collation.seats[i];
    if (is_alone || (seat.own_part == part && absl::IsInvalidArgument(status))) {
      std::exchange(batch.requests[i], nullptr)->done(status);
    } else if (part >= collation.parts.size() || seat.part == part || seat.own_part == part) {
      batch.requests[i]->run_alone = true;
    }
  }
  std::erase(batch.requests, nullptr);
  listener_.OnRunAgain(std::move(batch));
}

void DeviceWorker::ReplaceIfFailed(const absl::Status& status) {
  if (!status.ok()) Replace({WorkerLoss::Kind::kCrashed, status});
}

void DeviceWorker::ForgetProcess() {
  if (process_ != nullptr) process_->End(kPatienceWithKilled);
  process_.reset();
  slots_.clear();
  memory_bytes_ = arena_bytes_ = 0;
  observer_.OnDeviceMemory(spec_.label, 0);
  RecordMemory();
}

void DeviceWorker::Replace(const WorkerLoss& loss) {
  ForgetProcess();
  last_loss_ = absl::UnavailableError(loss.reason.message());
  const TimePoint now = Clock::now();
  std::deque<Pending> unanswered = std::exchange(pending_, {});
  const auto was_doing = [&](Pending::Kind kind) {
    return !unanswered.empty() && unanswered[0].kind == kind;
  };

  failed_starts_ += was_doing(Pending::Kind::kOpenDevice) ? 1 : 0;
  fruitless_workers_ = now - start_time_ < kLongLife ? fruitless_workers_ + 1 : 0;
  const Duration pause = std::max(BackOff(failed_starts_, kLongestPause),
                                  BackOff(fruitless_workers_ - 2, kLongestPauseIfItStarts));
  start_time_ = now + pause;
  spdlog::error("device {}: {}; starting another worker{}", spec_.label,
                std::string(loss.reason.message()),
                pause > Duration() ? absl::StrFormat(" in %.1f s", Seconds(pause)) : "");
  observer_.OnWorkerState(spec_.label, false);

  if (was_doing(Pending::Kind::kLoad)) AttributeLoadFault(unanswered[0].model, loss);
  loads_.OnWorkerLost(spec_.label);
  listener_.OnWorkerLost(index_,
                         was_doing(Pending::Kind::kRun) && loss.kind != WorkerLoss::Kind::kKilled);
  // Either of the two may have been running.
  for (Pending& suspect : unanswered) {
    if (!was_doing(Pending::Kind::kRun) || (&suspect != &unanswered[0] && !suspect.batch.overtakes))
      continue;
    loads_[suspect.model].last_lost = now;
    for (const auto& [request, verdict] : AttributeFault(suspect.batch, index_, loss)) {
      listener_.OnRequestGivenUp(*request);
      request->done(verdict);
    }
  }
  for (Pending& pending : unanswered) {
    if (pending.kind == Pending::Kind::kRun) listener_.OnRunAgain(std::move(pending.batch));
  }
}

void DeviceWorker::AttributeLoadFault(int model, const WorkerLoss& loss) {
  ModelLoads::Entry& entry = loads_[model];
  // Discard the cache only once, since other workers may be refilling it.
  if (loss.kind == WorkerLoss::Kind::kCrashed && !entry.has_crashed &&
      DiscardDriverFiles(options_)) {
    entry.has_crashed = true;
    loads_.OnCacheDiscarded();
  }
  loads_.SetStandby(model, false, spec_.label);
  loads_.AttributeFault(model, loss, Clock::now());
  if (entry.state.given_up) {
    spdlog::error("device {} cannot load model {}: {}", spec_.label, entry.model->name,
                  std::string(entry.state.trouble.message()));
  }
}

void DeviceWorker::Stop(const absl::Status& reason) {
  process_.reset();
  for (Pending& pending : std::exchange(pending_, {})) pending.batch.Fail(reason);
}

}  // namespace inferry
