#ifndef INFERRY_SCHEDULER_SUPERVISOR_MODEL_LOADS_H_
#define INFERRY_SCHEDULER_SUPERVISOR_MODEL_LOADS_H_

#include <map>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "scheduler/supervisor/fault_attribution.h"
#include "scheduler/supervisor/hosted_model.h"

namespace inferry {

// A model's load state on one device.
struct LoadState {
  bool loaded = false;
  absl::Status trouble;    // Why the latest load attempt failed, if it did.
  bool given_up = false;   // Failed too often for requests to wait, though retries may go on.
  bool stands_by = false;  // It is loaded on demand, and nothing has gone wrong with that.
};

// Which models one device's worker should have, and which to load when. Has no clock.
class ModelLoads {
 public:
  struct Entry {
    const HostedModel* model;
    LoadReport report;
    LoadState state;
    std::optional<Duration> took;  // Duration of the last load with the current cache.
    bool has_loaded = false;       // Has loaded in some worker, so retries never stop.
    bool is_timed = false;         // This worker has run it, so its cost is known.
    int failures = 0;              // This and the next three reset when it loads.
    int fault_score = 0;
    bool has_crashed = false;
    bool has_hung = false;
    bool was_interrupted = false;  // Retry in the foreground, so that a fault can be attributed.
    bool is_leaving = false;
    bool is_resident = true;  // Otherwise the worker should not have it, until a request comes.
    TimePoint next_try;
    TimePoint last_used;
    TimePoint last_lost;  // When a worker was last lost running its batch.

    bool must_load() const { return is_resident && !state.loaded; }
    bool must_unload() const { return is_leaving || (!is_resident && state.loaded); }
  };

  // `model` must live until it is erased.
  void Add(const HostedModel& model, const LoadReport& report) {
    entries_.emplace(model.id, Entry{&model, report});
  }
  void Erase(int model) { entries_.erase(model); }
  bool contains(int model) const { return entries_.contains(model); }

  Entry& operator[](int model) { return entries_.at(model); }
  const Entry& operator[](int model) const { return entries_.at(model); }

  // Of the resident models.
  uint64_t bytes() const;
  bool has_warm_model() const;
  // Whether the worker has no model, and should have none.
  bool IsEmptyOnDevice() const;
  // Whether another model that has served before is waiting to load.
  bool HoldsUpOthers(int model) const;
  // When this model's background load began, or nullopt if none is running.
  std::optional<TimePoint> UnfinishedSince(int model) const;

  TimePoint next_try() const;
  // The model to load, or to unload, next. Null if none is due.
  const Entry* Due(TimePoint now, absl::FunctionRef<bool(int model)> is_awaited) const;

  void SetStandby(int model, bool stands_by, absl::string_view device);
  void OnUnfinished(int model, TimePoint began, TimePoint now);
  void OnLoaded(int model, Duration took);
  void OnRefused(int model, const absl::Status& reason, TimePoint now);
  // The worker was lost while loading the model.
  void AttributeFault(int model, const WorkerLoss& loss, TimePoint now);
  void OnWorkerLost(absl::string_view device);
  // Forgets the load times, since the next loads may have to compile.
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
