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
// A batch is overtaken only once it is known to take this long. A shorter wait harms nobody, and a
// pause between steps has a cost.
inline constexpr std::chrono::milliseconds kShortestOvertaken(25);

// The dispatcher's view of one device: its running tasks, each model's cost and share of its time,
// and its recent faults.
class DeviceAccount {
 public:
  // A batch, or a model load if `work` is 0. The device runs tasks in order.
  struct Task {
    int model = 0;
    int64_t work = 0;
    Duration expected{};
    bool has_requests = false;
    uint64_t priority = 0;
    bool yields = false;
    int64_t leader_work = 0;  // Of its first request.
    TimePoint aim = kNever;   // The earliest of its requests.
    Duration turn{};          // The virtual time at its start.
    Duration paused{};        // For the batches that have overtaken it.
  };

  // Call when the model is warm. `took` is the time of a batch of `work`.
  void AddModel(int model, int64_t work, Duration took, TimePoint now);
  // Batches that it still has on the device end as usual.
  void RemoveModel(int model) { tenants_.erase(model); }
  // Null unless the model is warm here.
  const CostModel* cost(int model) const;

  void Begin(const Task& task, TimePoint now);
  // Ends the oldest task. `worker_time` is the worker's own timing, if it was a successful batch.
  void End(std::optional<Duration> worker_time, TimePoint now);
  // Ends the newest task, which ran in a pause of the oldest.
  void EndOvertaker(std::optional<Duration> worker_time, TimePoint now);
  // Records the latest upload time, for a device that uploads while the previous batch runs.
  void NoteUpload(Duration took) { upload_ = took; }
  // Removes the newest task.
  void Withdraw() { tasks_.pop_back(); }
  // Forgets a lost worker's models and tasks. Repeated faults rest the device; see rest_end().
  void Lose(bool is_fault, TimePoint now);
  // Takes back one fault, which a request turned out to have caused.
  void ForgiveFault();

  bool idle() const { return tasks_.empty(); }
  bool has_requests() const;
  // When the model last ran here, or was last sent a probe.
  TimePoint LastTimed(int model) const;
  TimePoint idle_since() const { return task_start_; }
  // When all tasks should be done. An overdue task is assumed to need its overrun again.
  TimePoint FreeAt(TimePoint now) const;
  // When a busy device should get its next batch: just in time to copy it in, so that the choice is
  // made as late as possible. kNever while the device is loading or seems to hang.
  TimePoint NextBatchTime(TimePoint now) const;
  // From when the task may overtake the running batch. It must be far shorter or
  // more urgent. Unless it is more urgent, the running batch keeps its deadline and half of the
  // device's time.
  TimePoint OvertakingTime(const Task& task) const;
  bool may_be_overtaken() const { return tasks_.size() == 1 && tasks_.front().yields; }
  // These two concern the oldest task, and are false on an idle device.
  bool RunsLongerThan(Duration time) const { return !idle() && tasks_.front().expected > time; }
  bool IsOverdue(TimePoint now) const {
    return !idle() && now > task_start_ + tasks_.front().expected;
  }
  // Until this time, the device should get only work that no other device can do.
  TimePoint rest_end() const { return rest_end_; }

  // The model's virtual time for fair queuing. Running the lowest first shares the device equally.
  Duration Turn(int model) const;

 private:
  struct ModelShare {
    CostModel cost;
    Duration next_turn{};
    TimePoint last_probe;
  };

  void Charge(const Task& task, Duration took, bool is_timed, TimePoint now);

  std::map<int, ModelShare> tenants_;
  std::deque<Task> tasks_;
  TimePoint task_start_;  // When the oldest task began, or the last one ended.
  Duration turn_{};       // Virtual time of the latest batch.
  Duration upload_{};
  int faults_ = 0;
  TimePoint rest_end_;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_POLICY_DEVICE_ACCOUNT_H_
