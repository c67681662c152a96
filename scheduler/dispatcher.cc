#include "scheduler/dispatcher.h"

#include <algorithm>
#include <chrono>
#include <tuple>

namespace inferry {
namespace {

using Selection = BatchQueue::Selection;

constexpr std::chrono::microseconds kLeastRecheck(500);
// Waking up on time is not exact.
constexpr std::chrono::milliseconds kWakeMargin(1);

bool HasRoom(const DeviceAccount& device, TimePoint now) {
  return device.idle() || device.NextBatchTime(now) <= now;
}

// How old an estimate may grow. Probes then take 1% of a device, or 10% while it is in doubt.
Duration ShelfLife(const CostModel& cost, int64_t work, bool doubted) {
  return std::max<Duration>(std::chrono::seconds(1),
                            cost.Expected(work) * (doubted || cost.spread() > 0.2 ? 10 : 100));
}

}  // namespace

void Dispatcher::AddModel(int model, const QueueOptions& options, const Signature& signature) {
  models_.try_emplace(model, ModelState{{options, signature}, signature});
}

void Dispatcher::Submit(int model, std::unique_ptr<Request> request, TimePoint now) {
  ModelState& state = models_.at(model);
  absl::Status status = state.queue.Prepare(*request, now);
  if (!status.ok()) return refusals_.push_back({std::move(request), status});
  state.in_use = true;
  state.gaps.Add(now);
  if (request->urgency.is_timed()) {
    const std::vector<Lane> lanes = LanesOf(model, now);
    const TimePoint latest_start = LatestStart(*request, lanes);
    state.doubted |= latest_start < now;
    status = state.admission.Check(*request, state.queue, lanes);
    if (!status.ok()) return refusals_.push_back({std::move(request), status});
    state.next_sweep = std::min(state.next_sweep, latest_start);
  }
  const size_t refused = refusals_.size();
  state.queue.Push(std::move(request), refusals_);
  state.admission.Count(refusals_.size() > refused, now);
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
    if (state.next_sweep < now) Sweep(model, now);
    if (state.queue.empty()) continue;
    some_wait = true;
    if (state.next_sweep != kNever) WakeBy(state.next_sweep + Duration(1));
  }
  if (!some_wait) return NextProbe(now);

  Forecasts forecasts;
  for (const bool idle : {true, false}) {
    for (int device = 0; device < std::ssize(devices_); ++device) {
      if (devices_[device].idle() != idle || !HasRoom(devices_[device], now)) continue;
      if (std::optional<Assignment> next = NextFor(device, forecasts, now)) return next;
    }
  }
  const bool some_idle = std::ranges::any_of(devices_, &DeviceAccount::idle);
  for (const DeviceAccount& device : devices_) {
    if (device.rest_end() > now) WakeBy(device.rest_end());
    if (device.idle()) continue;
    if (device.NextBatchTime(now) > now) WakeBy(device.NextBatchTime(now));
    // Requests may be waiting for this one, which is the wrong choice once it is overdue.
    if (some_idle) WakeBy(std::max(device.FreeAt(now), now + kLeastRecheck));
  }
  return NextProbe(now);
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
  ModelState& state = models_.at(model);
  if (state.sample.inputs.empty()) state.sample = sample;
  devices_[device].AddModel(model, WorkOf(state.signature, sample), took, now);
}

void Dispatcher::EndBatch(int device, const Batch& batch, std::optional<Duration> worker_time,
                          TimePoint now) {
  devices_[device].End(worker_time, now);
  if (worker_time) models_.at(batch.model).sample = {1, batch.requests[0]->extents};
}

void Dispatcher::Return(Batch batch) {
  if (batch.is_probe) return;
  // They did leave the queue in time.
  for (const auto& request : batch.requests) request->urgency.start_by = kNever;
  ModelState& state = models_.at(batch.model);
  state.queue.Return(std::move(batch.requests));
  state.next_sweep = TimePoint::min();
}

void Dispatcher::Lose(int device, bool is_fault, TimePoint now) {
  devices_[device].Lose(is_fault, now);
  for (auto& [model, state] : models_) state.next_sweep = TimePoint::min();
}

bool Dispatcher::IsLoadedAnywhere(int model) const {
  return std::ranges::any_of(
      devices_, [&](const DeviceAccount& device) { return device.cost(model) != nullptr; });
}

std::vector<Lane> Dispatcher::LanesOf(int model, TimePoint now) const {
  std::vector<Lane> lanes;
  lanes.reserve(devices_.size());
  for (const bool resting : {false, true}) {
    for (int i = 0; i < std::ssize(devices_); ++i) {
      const DeviceAccount& device = devices_[i];
      if (const CostModel* cost = device.cost(model);
          cost != nullptr && (device.rest_end() > now) == resting)
        lanes.push_back({i, cost, device.FreeAt(now), HasRoom(device, now)});
    }
    if (!lanes.empty()) break;
  }
  return lanes;
}

void Dispatcher::Sweep(int model, TimePoint now) {
  ModelState& state = models_.at(model);
  state.next_sweep = kNever;
  if (state.queue.empty()) return;
  const std::vector<Lane> lanes = LanesOf(model, now);
  state.queue.Sweep(
      [&](const Request& request) {
        absl::Status status = CheckStillWanted(request, lanes, now);
        if (status.ok()) {
          state.next_sweep = std::min(state.next_sweep, LatestStart(request, lanes));
        } else if (!absl::IsCancelled(status)) {
          state.admission.Count(true, now);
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
    return std::tuple(device.Turn(model), queue(model)[0].arrived, model);
  });
  return waiting;
}

std::optional<Dispatcher::Assignment> Dispatcher::NextFor(int device, Forecasts& forecasts,
                                                          TimePoint now) {
  const bool idle = devices_[device].idle();
  for (const int model : WaitingModelsInTurn(devices_[device])) {
    ModelState& state = models_.at(model);
    BatchQueue& queue = state.queue;
    std::vector<Lane>& lanes = forecasts[model];
    if (lanes.empty()) {
      lanes = LanesOf(model, now);
      Place(queue, queue.options().always_wait, lanes);
    }
    const auto lane = std::ranges::find(lanes, device, &Lane::device);
    if (lane == lanes.end()) continue;
    const bool overflows = state.admission.overflows() || queue.size() > kHorizon;
    if (lane->items > 0 ? state.admission.is_overloaded() : idle && overflows)
      PlaceForThroughput(queue, lanes, *lane);
    if (lane->items == 0) continue;
    if (const std::optional<Selection> selection = Choose(state, *lane, lanes, now))
      return Assign(device, model, queue.Pop(*selection), now);
    // The second slot stays empty, or the device would never be idle for this model.
    if (!idle) break;
  }
  return std::nullopt;
}

std::optional<Selection> Dispatcher::Choose(const ModelState& state, const Lane& lane,
                                            absl::Span<const Lane> lanes, TimePoint now) {
  const BatchQueue& queue = state.queue;
  const BatchQueue::Bounds bounds = {lane.items, [&](const Request& request, int64_t work) {
                                       return lane.SafeEnd(lane.free_at, work) <= request.aim() &&
                                              lane.free_at <= request.urgency.start_by &&
                                              !Avoids(request, lane, lanes);
                                     }};
  Selection selection = queue.Select(lane.first, bounds);
  if (selection.full) return selection;
  if (!devices_[lane.device].idle()) return std::nullopt;
  const TimePoint hold = HoldUntil(state, selection, lane, lanes);
  if (hurried_ || hold <= now) return selection;
  WakeBy(hold);
  // A full batch of another shape need not wait behind this one.
  for (size_t leader = lane.first + 1; leader < std::min(queue.size(), kHorizon); ++leader) {
    if (std::ranges::count(selection.positions, leader) > 0 ||
        !bounds.allows(queue[leader], queue[leader].work))
      continue;
    if (Selection other = queue.Select(leader, bounds); other.full) return other;
  }
  return std::nullopt;
}

// Until when an idle device should wait for a batch to grow.
TimePoint Dispatcher::HoldUntil(const ModelState& state, const Selection& selection,
                                const Lane& lane, absl::Span<const Lane> lanes) const {
  const Request& leader = state.queue[selection.positions[0]];
  const TimePoint now = lane.free_at;
  const int64_t grown = selection.work + leader.work;
  TimePoint hold = leader.arrived + state.queue.options().max_delay;
  for (const size_t position : selection.positions) {
    const Request& request = state.queue[position];
    const TimePoint latest = request.aim() - (lane.SafeEnd(now, grown) - now);
    hold = std::min(hold, std::min(latest, request.urgency.start_by) - kWakeMargin);
  }
  if (hold <= now || state.queue.options().always_wait) return hold;

  // One who joins is spared the fixed part of another batch, unless some other device is free.
  Duration saving = lane.cost->fixed();
  for (const Lane& other : lanes) {
    if (other.device == lane.device) continue;
    saving = std::min(saving, other.free_at + other.cost->Expected(leader.work) -
                                  (now + lane.cost->Expected(grown)));
  }
  // Each who waits is also held up by its work.
  const int64_t waiting = std::ssize(selection.positions);
  saving -= waiting * lane.cost->PerWork(leader.work);
  return std::min(hold, state.gaps.WaitUntil(saving, waiting));
}

// A device that is thought slow gets no requests, and so no chance to show that it is fast again.
std::optional<Dispatcher::Assignment> Dispatcher::NextProbe(TimePoint now) {
  for (auto& [model, state] : models_) {
    if (!state.in_use || hurried_) continue;
    const int64_t rows = state.signature.fixed_rows;
    const int64_t work = WorkOf(state.signature, {1, state.sample.inputs});
    for (int i = 0; i < std::ssize(devices_) && state.queue.empty(); ++i) {
      const DeviceAccount& device = devices_[i];
      const CostModel* cost = device.cost(model);
      if (cost == nullptr || !device.idle() || device.rest_end() > now) continue;
      // A device that other models use is left to them, unless requests depend on the answer.
      const TimePoint since = state.doubted ? cost->last_observed() : device.idle_since();
      if (now - since < ShelfLife(*cost, work, state.doubted)) continue;
      Batch probe{.items = rows, .work = work, .is_probe = true};
      probe.requests.push_back(
          std::make_unique<Request>(Request{.shape = {rows, state.sample.inputs},
                                            .done = [](const absl::StatusOr<Response>&) {},
                                            .extents = state.sample.inputs,
                                            .run_alone = true}));
      return Assign(i, model, std::move(probe), now);
    }
    state.in_use = state.doubted = false;
  }
  return std::nullopt;
}

Dispatcher::Assignment Dispatcher::Assign(int device, int model, Batch batch, TimePoint now) {
  const CostModel& cost = *devices_[device].cost(model);
  batch.model = model;
  batch.formed = now;
  const Duration at_most = cost.AtMost(batch.work);
  devices_[device].Begin({model, batch.work, cost.Expected(batch.work), !batch.is_probe}, now);
  return {device, std::move(batch), at_most};
}

}  // namespace inferry
