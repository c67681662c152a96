#include "scheduler/model_loads.h"

#include <algorithm>
#include <chrono>
#include <tuple>

namespace inferry {

using std::chrono::minutes;
using std::chrono::seconds;

TimePoint ModelLoads::next_try() const {
  TimePoint earliest = kNever;
  for (const auto& [id, entry] : entries_) {
    if (!entry.outlook.loaded) earliest = std::min(earliest, entry.next_try);
  }
  return earliest;
}

const ModelLoads::Entry* ModelLoads::Due(TimePoint now,
                                         absl::FunctionRef<bool(int)> is_awaited) const {
  // Those that requests wait for go first. Among them, one that costs workers, in loading or in
  // running, goes last, so that it keeps no other from serving.
  const auto rank = [&](const Entry& entry) {
    const bool awaited = is_awaited(entry.model->id);
    return std::tuple(-entry.failures, awaited,
                      awaited ? -entry.last_lost.time_since_epoch() : Duration(), entry.last_used);
  };
  const Entry* due = nullptr;
  for (const auto& [id, entry] : entries_) {
    if (!entry.outlook.loaded && entry.next_try <= now &&
        (due == nullptr || rank(entry) > rank(*due)))
      due = &entry;
  }
  return due;
}

void ModelLoads::OnLoaded(int model, Duration took) {
  Entry& entry = entries_.at(model);
  entry = {.model = entry.model,
           .outlook = {.loaded = true},
           .took = took,
           .has_loaded = true,
           .last_used = entry.last_used,
           .last_lost = entry.last_lost};
}

void ModelLoads::OnRefused(int model, const absl::Status& reason, TimePoint now) {
  Entry& entry = entries_.at(model);
  entry.outlook = {.trouble = reason, .given_up = true};
  entry.next_try = std::max(entry.next_try, now + BackOff(++entry.failures, minutes(5)));
}

void ModelLoads::Blame(int model, const Loss& loss, TimePoint now) {
  Entry& entry = entries_.at(model);
  ++entry.failures;
  entry.guilt += loss.guilt();
  entry.outlook.trouble = loss.reason;
  if (entry.guilt < Loss::kGuiltToConvict) return;
  entry.outlook = {.trouble = Verdict(entry.failures, loss), .given_up = true};
  // Each try may cost the other models their worker. With none, the device is the likelier cause.
  const bool harms_others =
      std::ranges::any_of(entries_, [](const auto& other) { return other.second.outlook.loaded; });
  const int convictions = 1 + (entry.guilt - Loss::kGuiltToConvict) / Loss::kFaultGuilt;
  const Duration pause = harms_others ? BackOff(convictions, minutes(10), seconds(10))
                                      : BackOff(convictions, seconds(15));
  entry.next_try =
      std::max(entry.next_try, entry.has_loaded || !harms_others ? now + pause : kNever);
}

void ModelLoads::OnWorkerLost() {
  for (auto& [id, entry] : entries_) entry.outlook.loaded = false;
}

void ModelLoads::OnCacheDiscarded() {
  for (auto& [id, entry] : entries_) entry.took.reset();
}

}  // namespace inferry
