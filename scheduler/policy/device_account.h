#ifndef INFERRY_SCHEDULER_POLICY_DEVICE_ACCOUNT_H_
#define INFERRY_SCHEDULER_POLICY_DEVICE_ACCOUNT_H_

#include <cstdint>
#include <deque>
#include <map>
#include <optional>

#include "scheduler/api/clock.h"
#include "scheduler/policy/cost_model.h"

namespace inferry {

inline constexpr int kSlotsPerDevice = 2;

// What the dispatcher knows of one device: what it is doing, what its models cost there, how much
// of it each has had, and whether it can be trusted.
class DeviceAccount {
 public:
  // A batch, or with no work the loading of a model. The device does them in order.
  struct Task {
    int model = 0;
    int64_t work = 0;
    Duration expected{};
    bool has_requests = false;
  };

  // The model is warm, and a batch of `work` took so long.
  void AddModel(int model, int64_t work, Duration took, TimePoint now);
  // It has no batch here.
  void RemoveModel(int model) { tenants_.erase(model); }
  // Null unless the model is warm here.
  const CostModel* cost(int model) const;

  void Begin(const Task& task, TimePoint now);
  // Ends the oldest task. `worker_time` is the worker's own measure of a batch that succeeded.
  void End(std::optional<Duration> worker_time, TimePoint now);
  // The device uploads a batch while the one before it runs, and the latest upload took so long.
  void NoteUpload(Duration took) { upload_ = took; }
  // Takes back the newest.
  void Withdraw() { tasks_.pop_back(); }
  // The worker has gone with its models and tasks. After a few faults, the device rests.
  void Lose(bool is_fault, TimePoint now);
  // One of those faults turned out to be a request's.
  void Acquit();

  bool idle() const { return tasks_.empty(); }
  bool has_requests() const;
  // When the model last ran here, or was meant to for a probe.
  TimePoint LastTimed(int model) const;
  TimePoint idle_since() const { return task_start_; }
  // When its tasks should be done. One that is overdue is taken to need as long again.
  TimePoint FreeAt(TimePoint now) const;
  // From when a busy device should get its next batch: just in time to copy it in, so that as much
  // as possible stays open to change. Never while it is loading, or seems to hang.
  TimePoint NextBatchTime(TimePoint now) const;
  // Until then it should get only work that no other device can do.
  TimePoint rest_end() const { return rest_end_; }

  // Models share the device's time equally if the one with the lowest of these goes first.
  Duration Turn(int model) const;

 private:
  struct Tenant {
    CostModel cost;
    Duration next_turn{};
    TimePoint last_probe;
  };

  std::map<int, Tenant> tenants_;
  std::deque<Task> tasks_;
  TimePoint task_start_;  // Of the oldest, or when the last one ended.
  Duration turn_{};       // Of the latest batch.
  Duration upload_{};
  int faults_ = 0;
  TimePoint rest_end_;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_POLICY_DEVICE_ACCOUNT_H_
