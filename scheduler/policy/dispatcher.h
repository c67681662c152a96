#ifndef INFERRY_SCHEDULER_POLICY_DISPATCHER_H_
#define INFERRY_SCHEDULER_POLICY_DISPATCHER_H_

#include <map>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "scheduler/api/request.h"
#include "scheduler/policy/admission.h"
#include "scheduler/policy/arrival_gaps.h"
#include "scheduler/policy/batch_queue.h"
#include "scheduler/policy/device_account.h"
#include "scheduler/policy/placement.h"

namespace inferry {

// Decides which requests are accepted, and which batch goes to which device when. Has no clock and
// no thread, and never calls a request's callback.
//
// A batch is formed when a device can take it, from a forecast of where each waiting request would
// finish first. The rest of the forecast is discarded, and recomputed for the next batch.
class Dispatcher {
 public:
  struct Assignment {
    int device;
    Batch batch;
    Duration at_most;  // Upper bound on its time on a healthy device.
  };

  explicit Dispatcher(int devices) : devices_(devices) {}

  void AddModel(int model, const QueueOptions& options, const Signature& signature);
  // The model's batches no longer wait to fill, and it is no longer probed.
  void Retire(int model);
  // The model must have no requests or batches left.
  void RemoveModel(int model);
  const BatchQueue& queue(int model) const { return models_.at(model).queue; }

  // Each submitted request comes back once, in an assignment or as a refusal.
  void Submit(int model, std::unique_ptr<Request> request, TimePoint now);
  // Some request's cancel flag has been set.
  void NoteCancellation();
  void RefuseWaiting(int model, const absl::Status& reason);
  std::vector<Refusal> TakeRefusals() { return std::exchange(refusals_, {}); }

  // Call until it returns nullopt, and again after any other call or at wake_time().
  std::optional<Assignment> Next(TimePoint now);
  TimePoint wake_time() const { return wake_time_; }
  // From now on no batch waits to fill.
  void Hurry() { hurried_ = true; }
  // Whether nothing waits and no batch runs.
  bool IsIdle() const;

  // Device events. Batches and loads end in the order in which they began, but for a batch that
  // ends with `overtakes` still set.
  void BeginLoad(int device, Duration expected, TimePoint now);
  void EndLoad(int device, TimePoint now) { devices_[device].End(std::nullopt, now); }
  // Call when the model is warm. `took` is the time of `sample`.
  void SetLoaded(int device, int model, const BatchShape& sample, Duration took, TimePoint now);
  // `worker_time` is given if the batch succeeded.
  void EndBatch(int device, const Batch& batch, std::optional<Duration> worker_time, TimePoint now);
  // The model gets no more batches on the device, until it is loaded again.
  void SetUnloaded(int device, int model) { devices_[device].RemoveModel(model); }
  // A batch of this much work found no memory, so the model's next batches are smaller for a while.
  void NoteNoRoom(int model, int64_t work, TimePoint now);
  void NoteUpload(int device, Duration took) { devices_[device].NoteUpload(took); }
  // Cancels the device's latest assignment, which could not be sent.
  void Withdraw(int device) { devices_[device].Withdraw(); }
  // Requeues a batch's requests for a retry.
  void Return(Batch batch);
  // The device has lost its models and tasks.
  void Lose(int device, bool is_fault, TimePoint now);
  void ForgiveFault(int device) { devices_[device].ForgiveFault(); }

  const DeviceAccount& device(int device) const { return devices_[device]; }
  bool IsLoadedAnywhere(int model) const;

 private:
  struct ModelQueue {
    BatchQueue queue;
    Signature signature;
    ArrivalGaps gaps;
    Admission admission;
    RecentSlack haste;
    TimePoint next_sweep = kNever;
    TimePoint last_sweep;
    TimePoint active_until;  // Until then, other models keep their batches short.
    int64_t most_work = 0;   // In a batch, until `short_of_memory_until`.
    TimePoint short_of_memory_until;
    // Until this time, a restarting device may still serve requests that the others cannot.
    TimePoint restart_ends;
    // The probe's shape. Only models in use are probed, so that an idle daemon stays idle.
    BatchShape sample;
    bool in_use = false;
    bool retired = false;
    bool doubted = false;  // A request was refused because of the cost estimates.
  };
  using Forecasts = std::map<int, std::vector<Lane>>;

  // With a `leader`, a device whose running batch it may overtake counts as nearly free.
  std::vector<Lane> LanesOf(int model, TimePoint now, const Request* leader = nullptr) const;
  TimePoint OvertakingTime(int device, int model, const Request& leader) const;
  bool HasActiveRival(int device, int model, TimePoint now) const;
  static TimePoint SweepTime(const ModelQueue& state);
  void Sweep(int model, TimePoint now);

  std::vector<int> WaitingModelsInTurn(const DeviceAccount& device) const;
  std::optional<Assignment> NextFor(int device, Forecasts& forecasts, TimePoint now);
  Duration LongestBatch(int model, const Lane& lane, TimePoint now) const;
  std::optional<Assignment> NextProbe(bool doubted, TimePoint now);
  Assignment AssignProbe(int device, int model, TimePoint now);
  Assignment Assign(int device, int model, Batch batch, TimePoint now);

  void WakeBy(TimePoint time) { wake_time_ = std::min(wake_time_, time); }

  std::vector<DeviceAccount> devices_;
  std::map<int, ModelQueue> models_;
  std::vector<Refusal> refusals_;
  TimePoint wake_time_ = kNever;
  bool hurried_ = false;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_POLICY_DISPATCHER_H_
