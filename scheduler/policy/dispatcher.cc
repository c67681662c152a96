#include "scheduler/policy/dispatcher.h"

#include <algorithm>
#include <chrono>
#include <tuple>

#include "scheduler/policy/batch_decision.h"

namespace inferry {
namespace {

using Fate = Admission::Fate;
constexpr std::chrono::microseconds kLeastRecheck(500);
constexpr std::chrono::seconds kShortRestart(5);
// Pause between sweeps, per queued request, so that sweeping a long queue stays cheap.
constexpr std::chrono::microseconds kSweepPause(1);
// While another model is in use on its device, a batch is this short, so that a camera's frame
// seldom waits 100 ms. It may take up to kFixedCosts times its fixed cost, which keeps throughput.
// A larger factor would let an overestimate keep batches full, and so never be corrected.
constexpr std::chrono::milliseconds kTimeSlice(40);
constexpr int kFixedCosts = 4;
constexpr std::chrono::seconds kUseMemory(10);
// The usual wait for a running batch's next pause.
constexpr std::chrono::milliseconds kStepTime(5);
// A model whose next request has a deadline goes first, until it is this far ahead of its share.
constexpr std::chrono::milliseconds kDeadlineCredit(200);

bool HasRoom(const DeviceAccount& device, TimePoint now) {
  return device.idle() || device.NextBatchTime(now) <= now;
}

// How old an estimate may get. Probes then take 1% of a device's time, or 10% if it is in doubt.
Duration MaxEstimateAge(const CostModel& cost, int64_t work, bool doubted) {
  return std::max<Duration>(std::chrono::seconds(1),
                            cost.Expected(work) * (doubted || cost.spread() > 0.2 ? 10 : 100));
}

}  // namespace

void Dispatcher::AddModel(int model, const QueueOptions& options, const Signature& signature) {
  models_.try_emplace(model, ModelQueue{{options, signature}, signature});
}

void Dispatcher::Retire(int model) {
  if (const auto found = models_.find(model); found != models_.end()) found->second.retired = true;
}

void Dispatcher::RemoveModel(int model) {
  models_.erase(model);
  for (DeviceAccount& device : devices_) device.RemoveModel(model);
}

void Dispatcher::Submit(int model, std::unique_ptr<Request> request, TimePoint now) {
  ModelQueue& state = models_.at(model);
  absl::Status status = state.queue.Prepare(*request, now);
  if (!status.ok()) return refusals_.push_back({std::move(request), status});
  // It may have been cancelled while it was parsed, when no sweep could find it.
  if (request->cancelled != nullptr && *request->cancelled) state.next_sweep = TimePoint::min();
  state.in_use = true;
  state.active_until = now + kUseMemory;
  state.gaps.Add(now);
  if (request->urgency.is_timed()) {
    std::vector<Lane> lanes = LanesOf(model, now, request.get());
    if (now < state.restart_ends && LatestStart(*request, lanes) < now) lanes.clear();
    const TimePoint latest_start = LatestStart(*request, lanes);
    state.haste.Add(*request, latest_start - now);
    status = state.admission.Check(*request, state.queue, lanes);
    state.doubted |= !status.ok();
    if (!status.ok()) return refusals_.push_back({std::move(request), status});
    state.next_sweep = std::min(state.next_sweep, latest_start);
  } else {
    state.admission.NoteUntimed();
  }
  const size_t refused = refusals_.size();
  state.queue.Push(std::move(request), refusals_);
  state.admission.Count(refusals_.size() > refused ? Fate::kNoRoom : Fate::kAccepted, now);
}

void Dispatcher::NoteCancellation() {
  for (auto& [model, state] : models_) state.next_sweep = TimePoint::min();
}

void Dispatcher::RefuseWaiting(int model, const absl::Status& reason) {
  models_.at(model).queue.Sweep([&](const Request&) { return reason; }, refusals_);
}

std::optional<Dispatcher::Assignment> Dispatcher::Next(TimePoint now) {
  wake_time_ = kNever;
  bool some_wait = false;
  for (auto& [model, state] : models_) {
    if (SweepTime(state) < now) Sweep(model, now);
    if (state.queue.empty()) continue;
    some_wait = true;
    if (state.next_sweep != kNever) WakeBy(SweepTime(state) + Duration(1));
  }
  if (std::optional<Assignment> probe = NextProbe(true, now)) return probe;
  if (!some_wait) return NextProbe(false, now);

  Forecasts forecasts;
  for (const bool idle : {true, false}) {
    for (int device = 0; device < std::ssize(devices_); ++device) {
      if (devices_[device].idle() != idle) continue;
      if (std::optional<Assignment> next = NextFor(device, forecasts, now)) return next;
    }
  }
  const bool some_idle = std::ranges::any_of(devices_, &DeviceAccount::idle);
  for (const DeviceAccount& device : devices_) {
    if (device.rest_end() > now) WakeBy(device.rest_end());
    if (device.idle()) continue;
    if (device.NextBatchTime(now) > now) WakeBy(device.NextBatchTime(now));
    // Requests may be waiting for this device, and should move to an idle one if it is overdue.
    if (some_idle) WakeBy(std::max(device.FreeAt(now), now + kLeastRecheck));
  }
  return NextProbe(false, now);
}

bool Dispatcher::IsIdle() const {
  return std::ranges::all_of(models_,
                             [](const auto& entry) { return entry.second.queue.empty(); }) &&
         std::ranges::none_of(devices_, &DeviceAccount::has_requests);
}

void Dispatcher::BeginLoad(int device, Duration expected, TimePoint now) {
  devices_[device].Begin({.expected = expected}, now);
}

void Dispatcher::SetLoaded(int device, int model, const BatchShape& sample, Duration took,
                           TimePoint now) {
  ModelQueue& state = models_.at(model);
  if (state.sample.inputs.empty()) state.sample = sample;
  state.restart_ends = now;
  state.next_sweep = TimePoint::min();
  devices_[device].AddModel(model, WorkOf(state.signature, sample), took, now);
}

void Dispatcher::EndBatch(int device, const Batch& batch, std::optional<Duration> worker_time,
                          TimePoint now) {
  DeviceAccount& account = devices_[device];
  batch.overtakes ? account.EndOvertaker(worker_time, now) : account.End(worker_time, now);
  if (worker_time) models_.at(batch.model).sample = {1, batch.requests[0]->extents};
}

void Dispatcher::NoteNoRoom(int model, int64_t work, TimePoint now) {
  models_.at(model).most_work = work / 2;
  models_.at(model).short_of_memory_until = now + kUseMemory;
}

void Dispatcher::Return(Batch batch) {
  if (batch.is_probe) return;
  // They already met `start_by` once.
  for (const auto& request : batch.requests) request->urgency.start_by = kNever;
  ModelQueue& state = models_.at(batch.model);
  state.queue.Return(std::move(batch.requests));
  state.next_sweep = TimePoint::min();
}

void Dispatcher::Lose(int device, bool is_fault, TimePoint now) {
  for (auto& [model, state] : models_) {
    if (devices_[device].cost(model) == nullptr) continue;
    state.restart_ends = now + kShortRestart;
    state.next_sweep = TimePoint::min();
  }
  devices_[device].Lose(is_fault, now);
}

bool Dispatcher::IsLoadedAnywhere(int model) const {
  return std::ranges::any_of(
      devices_, [&](const DeviceAccount& device) { return device.cost(model) != nullptr; });
}

std::vector<Lane> Dispatcher::LanesOf(int model, TimePoint now, const Request* leader) const {
  std::vector<Lane> lanes;
  lanes.reserve(devices_.size());
  for (const bool resting : {false, true}) {
    for (int i = 0; i < std::ssize(devices_); ++i) {
      const DeviceAccount& device = devices_[i];
      const CostModel* cost = device.cost(model);
      if (cost == nullptr || (device.rest_end() > now) != resting) continue;
      Lane& lane = lanes.emplace_back(Lane{i, cost, device.FreeAt(now), HasRoom(device, now)});
      if (leader == nullptr || OvertakingTime(i, model, *leader) > now) continue;
      lane.has_room = lane.overtakes = true;
      // An overdue device may hang, and then never pauses.
      if (!device.IsOverdue(now)) lane.free_at = std::min(lane.free_at, now + kStepTime);
    }
    if (!lanes.empty()) break;
  }
  return lanes;
}

// A request that has lost a worker neither yields nor overtakes, so that the next loss has one
// suspect.
TimePoint Dispatcher::OvertakingTime(int device, int model, const Request& leader) const {
  if (!leader.fault_history.devices.empty() || models_.at(model).signature.is_data_dependent)
    return kNever;
  const DeviceAccount& account = devices_[device];
  return account.OvertakingTime(
      {.model = model,
       .work = leader.work,
       .expected = account.cost(model)->Expected(leader.work),
       .priority = queue(model).options().RankOf(leader.urgency.priority)});
}

bool Dispatcher::HasActiveRival(int device, int model, TimePoint now) const {
  return std::ranges::any_of(models_, [&](const auto& other) {
    return other.first != model && now < other.second.active_until &&
           devices_[device].cost(other.first) != nullptr;
  });
}

TimePoint Dispatcher::SweepTime(const ModelQueue& state) {
  return std::max<TimePoint>(state.next_sweep,
                             state.last_sweep + std::ssize(state.queue) * kSweepPause);
}

void Dispatcher::Sweep(int model, TimePoint now) {
  ModelQueue& state = models_.at(model);
  state.next_sweep = kNever;
  if (state.queue.empty()) return;
  state.last_sweep = now;
  const bool is_restarting = now < state.restart_ends;
  if (is_restarting) state.next_sweep = state.restart_ends;
  const std::vector<Lane> lanes = is_restarting ? std::vector<Lane>() : LanesOf(model, now);
  state.queue.Sweep(
      [&](const Request& request) {
        absl::Status status = CheckStillWanted(request, lanes, now);
        if (status.ok()) {
          state.next_sweep = std::min(state.next_sweep, LatestStart(request, lanes));
        } else if (!absl::IsCancelled(status)) {
          state.admission.Count(Fate::kTooLate, now);
        }
        return status;
      },
      refusals_);
}

std::vector<int> Dispatcher::WaitingModelsInTurn(const DeviceAccount& device) const {
  std::vector<int> waiting;
  for (const auto& [model, state] : models_) {
    if (!state.queue.empty() && device.cost(model) != nullptr) waiting.push_back(model);
  }
  std::ranges::sort(waiting, {}, [&](int model) {
    const Request& next = queue(model)[0];
    const Duration credit = next.urgency.is_timed() ? kDeadlineCredit : Duration();
    return std::tuple(queue(model).options().RankOf(next.urgency.priority),
                      device.Turn(model) - credit, next.arrived, model);
  });
  return waiting;
}

std::optional<Dispatcher::Assignment> Dispatcher::NextFor(int device, Forecasts& forecasts,
                                                          TimePoint now) {
  const bool idle = devices_[device].idle();
  bool has_room = HasRoom(devices_[device], now);
  if (!has_room && !devices_[device].may_be_overtaken()) return std::nullopt;
  for (const int model : WaitingModelsInTurn(devices_[device])) {
    ModelQueue& state = models_.at(model);
    BatchQueue& queue = state.queue;
    if (const TimePoint time = OvertakingTime(device, model, queue[0]); time > now) {
      WakeBy(time);
      // Should the running batch be late, the second slot would be closed to the rival's requests.
      if (!has_room ||
          (devices_[device].RunsLongerThan(2 * kTimeSlice) && HasActiveRival(device, model, now))) {
        has_room = false;
        continue;
      }
    }
    std::vector<Lane>& lanes = forecasts[model];
    if (lanes.empty()) {
      lanes = LanesOf(model, now, &queue[0]);
      Place(queue, queue.options().always_wait, lanes);
    }
    const auto lane = std::ranges::find(lanes, device, &Lane::device);
    if (lane == lanes.end()) continue;
    const bool overflows =
        state.admission.IsInTheWay(queue[queue.size() - 1]) || queue.size() > kHorizon;
    if (lane->items > 0 ? state.admission.is_under_pressure() : idle && overflows)
      PlaceForThroughput(queue, lanes, *lane);
    if (lane->items == 0) continue;
    const BatchDecision decision = FormBatch(
        queue, state.gaps, *lane, lanes,
        {idle || lane->overtakes, !hurried_ && !state.retired, LongestBatch(model, *lane, now),
         now < state.short_of_memory_until ? state.most_work : INT64_MAX});
    if (decision.selection) {
      Batch batch = queue.Pop(*decision.selection);
      batch.overtakes = lane->overtakes && OvertakingTime(device, model, *batch.requests[0]) <= now;
      return Assign(device, model, std::move(batch), now);
    }
    WakeBy(decision.hold_until);
    // Leave the second slot empty, or the device would never go idle for this model.
    if (!idle) has_room = false;
  }
  return std::nullopt;
}

Duration Dispatcher::LongestBatch(int model, const Lane& lane, TimePoint now) const {
  const Request& leader = queue(model)[lane.first];
  const ModelQueue& own = models_.at(model);
  Duration longest = Duration::max();
  if ((lane.overtakes || HasActiveRival(lane.device, model, now)) &&
      !own.queue.options().always_wait)
    longest = std::min(longest, std::max<Duration>(kTimeSlice, kFixedCosts * lane.cost->fixed()));
  for (const auto& [other, state] : models_) {
    if (devices_[lane.device].cost(other) == nullptr) continue;
    const Duration wish = state.haste.LongestBatch(
        other == model ? std::optional(leader.urgency.priority) : std::nullopt, now);
    // If even one request far exceeds the cap, smaller batches would not help.
    if (wish >= lane.cost->Expected(leader.work) / 4) longest = std::min(longest, wish);
  }
  return longest;
}

// A device estimated to be slow gets no requests, so only a probe can show that it is fast again. A
// probe runs on a busy device only if requests were refused because of the estimates.
std::optional<Dispatcher::Assignment> Dispatcher::NextProbe(bool doubted, TimePoint now) {
  for (auto& [model, state] : models_) {
    bool& is_wanted = doubted ? state.doubted : state.in_use;
    if (!is_wanted || hurried_ || state.retired || state.sample.inputs.empty()) continue;
    const int64_t work = WorkOf(state.signature, {1, state.sample.inputs});
    bool must_wait = false;
    for (int i = 0; i < std::ssize(devices_); ++i) {
      const DeviceAccount& device = devices_[i];
      const CostModel* cost = device.cost(model);
      if (cost == nullptr || device.rest_end() > now) continue;
      const TimePoint since =
          std::max(device.LastTimed(model), doubted ? TimePoint() : device.idle_since());
      if (now - since < MaxEstimateAge(*cost, work, doubted)) continue;
      if (doubted ? HasRoom(device, now) : device.idle() && state.queue.empty())
        return AssignProbe(i, model, now);
      must_wait = doubted;
    }
    is_wanted = must_wait;
  }
  return std::nullopt;
}

Dispatcher::Assignment Dispatcher::AssignProbe(int device, int model, TimePoint now) {
  const ModelQueue& state = models_.at(model);
  const std::vector<Shape>& inputs = state.sample.inputs;
  Batch probe{.items = state.signature.fixed_rows,
              .work = WorkOf(state.signature, {1, inputs}),
              .is_probe = true};
  probe.requests.push_back(
      std::make_unique<Request>(Request{.shape = {probe.items, inputs},
                                        .done = [](const absl::StatusOr<Response>&) {},
                                        .extents = inputs,
                                        .run_alone = true}));
  return Assign(device, model, std::move(probe), now);
}

Dispatcher::Assignment Dispatcher::Assign(int device, int model, Batch batch, TimePoint now) {
  const CostModel& cost = *devices_[device].cost(model);
  batch.model = model;
  batch.formed = now;
  const Duration at_most = cost.AtMost(batch.work);
  const Request& leader = *batch.requests[0];
  batch.yields = leader.fault_history.devices.empty() &&
                 (at_most >= kShortestOvertaken || models_.at(model).signature.is_data_dependent);
  // A probe gives way to any request.
  const uint64_t rank =
      batch.is_probe ? UINT64_MAX : queue(model).options().RankOf(leader.urgency.priority);
  TimePoint aim = kNever;
  for (const auto& request : batch.requests) aim = std::min(aim, request->aim());
  devices_[device].Begin({model, batch.work, cost.Expected(batch.work), !batch.is_probe, rank,
                          batch.yields, leader.work, aim},
                         now);
  return {device, std::move(batch), at_most};
}

}  // namespace inferry
