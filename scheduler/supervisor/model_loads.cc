#include "scheduler/supervisor/model_loads.h"

#include <algorithm>
#include <chrono>
#include <tuple>

namespace inferry {

using std::chrono::minutes;
using std::chrono::seconds;

constexpr std::chrono::milliseconds kAskAgain(10);

uint64_t ModelLoads::bytes() const {
  uint64_t sum = 0;
  for (const auto& [id, entry] : entries_) sum += entry.is_resident ? entry.report.device_bytes : 0;
  return sum;
}

bool ModelLoads::has_warm_model() const {
  return std::ranges::any_of(entries_, [](const auto& other) { return other.second.state.loaded; });
}

bool ModelLoads::IsEmptyOnDevice() const {
  return std::ranges::none_of(entries_, [](const auto& other) {
    return other.second.state.loaded || other.second.is_resident;
  });
}

bool ModelLoads::HoldsUpOthers(int model) const {
  return std::ranges::any_of(entries_, [&](const auto& other) {
    const auto& [id, entry] = other;
    return id != model && entry.has_loaded && entry.must_load() && !entry.state.given_up &&
           !entry.state.stands_by;
  });
}

std::optional<TimePoint> ModelLoads::UnfinishedSince(int model) const {
  if (!unfinished_ || unfinished_->model != model) return std::nullopt;
  return unfinished_->began;
}

TimePoint ModelLoads::next_try() const {
  if (unfinished_) return unfinished_->ask_again;
  TimePoint earliest = kNever;
  for (const auto& [id, entry] : entries_) {
    if (entry.must_unload()) return TimePoint();
    if (entry.must_load()) earliest = std::min(earliest, entry.next_try);
  }
  return earliest;
}

const ModelLoads::Entry* ModelLoads::Due(TimePoint now,
                                         absl::FunctionRef<bool(int)> is_awaited) const {
  if (unfinished_)
    return unfinished_->ask_again <= now ? &entries_.at(unfinished_->model) : nullptr;
  // Models with waiting requests go first. One that has lost workers, while loading or running,
  // goes last, so that it does not block the others.
  const auto rank = [&](const Entry& entry) {
    const bool awaited = is_awaited(entry.model->id);
    return std::tuple(-entry.failures, awaited,
                      awaited ? -entry.last_lost.time_since_epoch() : Duration(), entry.last_used);
  };
  const Entry* due = nullptr;
  for (const auto& [id, entry] : entries_) {
    if (entry.must_unload()) return &entry;
    if (entry.must_load() && entry.next_try <= now && (due == nullptr || rank(entry) > rank(*due)))
      due = &entry;
  }
  return due;
}

void ModelLoads::SetStandby(int model, bool stands_by, absl::string_view device) {
  Entry& entry = entries_.at(model);
  if (std::exchange(entry.state.stands_by, stands_by) != stands_by)
    entry.model->observer->OnStandby(device, stands_by);
}

void ModelLoads::OnUnfinished(int model, TimePoint began, TimePoint now) {
  unfinished_ = {model, began, now + kAskAgain};
}

void ModelLoads::OnLoaded(int model, Duration took) {
  unfinished_.reset();
  Entry& entry = entries_.at(model);
  entry = {.model = entry.model,
           .report = entry.report,
           .state = {.loaded = true},
           .took = took,
           .has_loaded = true,
           .is_leaving = entry.is_leaving,
           .last_used = entry.last_used,
           .last_lost = entry.last_lost};
}

void ModelLoads::OnRefused(int model, const absl::Status& reason, TimePoint now) {
  unfinished_.reset();
  Entry& entry = entries_.at(model);
  entry.state = {.trouble = reason, .given_up = true};
  entry.next_try = std::max(entry.next_try, now + BackOff(++entry.failures, minutes(5)));
}

void ModelLoads::AttributeFault(int model, const WorkerLoss& loss, TimePoint now) {
  Entry& entry = entries_.at(model);
  ++entry.failures;
  entry.has_hung = loss.kind == WorkerLoss::Kind::kHung;
  entry.fault_score += loss.fault_score();
  entry.state.trouble = loss.reason;
  if (entry.fault_score < WorkerLoss::kScoreToGiveUp) return;
  entry.state = {.trouble = GiveUpError(entry.failures, loss), .given_up = true};
  // A retry may kill other models' worker. With no other model, the device is the likelier cause.
  const bool harms_others = has_warm_model();
  const int convictions =
      1 + (entry.fault_score - WorkerLoss::kScoreToGiveUp) / WorkerLoss::kCrashScore;
  const Duration pause = harms_others ? BackOff(convictions, minutes(10), seconds(10))
                                      : BackOff(convictions, seconds(15));
  entry.next_try =
      std::max(entry.next_try, entry.has_loaded || !harms_others ? now + pause : kNever);
}

void ModelLoads::OnWorkerLost(absl::string_view device) {
  if (unfinished_) entries_.at(unfinished_->model).was_interrupted = true;
  unfinished_.reset();
  for (auto& [id, entry] : entries_) {
    if (std::exchange(entry.state.loaded, false)) entry.model->observer->OnWarm(device, false);
  }
}

void ModelLoads::OnCacheDiscarded() {
  for (auto& [id, entry] : entries_) {
    entry.took.reset();
    entry.report.load_time.reset();
    entry.report.sample_time.reset();
  }
}

}  // namespace inferry
