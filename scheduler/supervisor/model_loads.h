#ifndef INFERRY_SCHEDULER_SUPERVISOR_MODEL_LOADS_H_
#define INFERRY_SCHEDULER_SUPERVISOR_MODEL_LOADS_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "scheduler/supervisor/fault_attribution.h"
#include "scheduler/supervisor/hosted_model.h"

namespace inferry {

// How a model stands on one device.
struct LoadState {
  bool loaded = false;
  absl::Status trouble;   // Why the latest try to get it there failed, if it did.
  bool given_up = false;  // It has failed too often to be waited for, though tries may go on.
};

// Which models one device's worker should have, and which to load when. Has no clock.
class ModelLoads {
 public:
  struct Entry {
    const HostedModel* model;
    LoadReport report;
    LoadState state;
    std::optional<Duration> took;  // The last time that it loaded, with the cache as it is now.
    bool has_loaded = false;       // In some worker. It is then worth trying again and again.
    bool is_timed = false;         // This worker has run it, so its cost is known.
    int failures = 0;              // Since it last loaded, like the next three.
    int fault_score = 0;
    bool has_crashed = false;
    bool has_hung = false;
    bool was_interrupted = false;  // It loads in one piece, so that a fault can be pinned on it.
    bool is_leaving = false;
    TimePoint next_try;
    TimePoint last_used;
    TimePoint last_lost;  // When a worker was last lost in a batch of it.
  };

  // `model` must live until it is erased.
  void Add(const HostedModel& model, const LoadReport& report) {
    entries_.emplace(model.id, Entry{&model, report});
  }
  void Erase(int model) { entries_.erase(model); }
  bool contains(int model) const { return entries_.contains(model); }

  Entry& operator[](int model) { return entries_.at(model); }
  const Entry& operator[](int model) const { return entries_.at(model); }

  uint64_t bytes() const;
  bool has_warm_model() const;
  // Whether another model, which has served before, waits for its turn to load.
  bool HoldsUpOthers(int model) const;
  // Since when the worker has been loading this model in the background, if it is.
  std::optional<TimePoint> UnfinishedSince(int model) const;

  TimePoint next_try() const;
  // The model to load, or to unload, next. Null if none is due.
  const Entry* Due(TimePoint now, absl::FunctionRef<bool(int model)> is_awaited) const;

  void OnUnfinished(int model, TimePoint began, TimePoint now);
  void OnLoaded(int model, Duration took);
  void OnRefused(int model, const absl::Status& reason, TimePoint now);
  // The worker was lost while loading the model.
  void AttributeFault(int model, const Loss& loss, TimePoint now);
  void OnWorkerLost(absl::string_view device);
  // The next loads may have to compile.
  void OnCacheDiscarded();

 private:
  struct Unfinished {
    int model;
    TimePoint began;
    TimePoint ask_again;
  };

  std::map<int, Entry> entries_;
  std::optional<Unfinished> unfinished_;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_SUPERVISOR_MODEL_LOADS_H_
