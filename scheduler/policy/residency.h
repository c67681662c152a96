#ifndef INFERRY_SCHEDULER_POLICY_RESIDENCY_H_
#define INFERRY_SCHEDULER_POLICY_RESIDENCY_H_

#include <cstdint>
#include <map>
#include <vector>

#include "absl/functional/function_ref.h"
#include "scheduler/api/clock.h"

namespace inferry {

struct ResidencyOptions {
  bool on_demand = false;     // A model is loaded at its first request.
  Duration idle_unload = {};  // Zero for never.

  bool unloads() const { return on_demand || idle_unload > Duration(); }
};

// Decides which of a device's models are loaded: those that requests wait for come in, and idle or
// least recently used ones go. Has no clock.
class Residency {
 public:
  struct Changes {
    std::vector<int> unload;  // These go first.
    std::vector<int> load;
  };

  explicit Residency(ResidencyOptions options) : options_(options) {}

  void Add(int model, uint64_t bytes, bool is_resident, TimePoint now);
  void Remove(int model) { models_.erase(model); }
  void NoteLoad(int model, TimePoint now);
  // A batch of the model has begun or ended.
  void NoteUse(int model, TimePoint now);

  // `capacity` is the memory for all models. `is_awaited` tells whether requests wait for a model,
  // and `is_settled` whether it is loaded and may be unloaded.
  Changes Review(uint64_t capacity, absl::FunctionRef<bool(int)> is_awaited,
                 absl::FunctionRef<bool(int)> is_settled, TimePoint now);
  // When to call Review again, if no request comes for a model that is away.
  TimePoint wake_time() const { return wake_time_; }

 private:
  struct Tenant {
    uint64_t bytes;
    bool is_resident;
    TimePoint last_used;
    TimePoint served_since = kNever;  // Its first batch since it came in.
  };

  ResidencyOptions options_;
  std::map<int, Tenant> models_;
  TimePoint wake_time_ = kNever;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_POLICY_RESIDENCY_H_
