#ifndef INFERRY_SCHEDULER_POLICY_DISPATCHER_H_
#define INFERRY_SCHEDULER_POLICY_DISPATCHER_H_

#include <cstdint>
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
// no thread, and answers nothing itself.
//
// A batch is formed when a device can take it, from a forecast of where each waiting request would
// finish first. Nothing else of the forecast is binding: the next one starts from what is known by
// then.
class Dispatcher {
 public:
  struct Assignment {
    int device;
    Batch batch;
    Duration at_most;  // What it could take on a sound device.
  };

  explicit Dispatcher(int devices) : devices_(devices) {}

  void AddModel(int model, const QueueOptions& options, const Signature& signature);
  // Its batches no longer wait for company, and it is no longer probed.
  void Retire(int model);
  // It has no request and no batch left.
  void RemoveModel(int model);
  const BatchQueue& queue(int model) const { return models_.at(model).queue; }

  // Requests. Each comes back once, in an assignment or as a refusal.
  void Submit(int model, std::unique_ptr<Request> request, TimePoint now);
  // Some request's cancel flag has been set.
  void NoteCancellation();
  void RefuseWaiting(int model, const absl::Status& reason);
  std::vector<Refusal> TakeRefusals() { return std::exchange(refusals_, {}); }

  // Call it until it gives nothing, and again after any other call or at wake_time().
  std::optional<Assignment> Next(TimePoint now);
  TimePoint wake_time() const { return wake_time_; }
  // From now on no batch waits for company.
  void Hurry() { hurried_ = true; }
  // Whether nothing waits and no batch runs.
  bool IsIdle() const;

  // What happens on devices. Batches and loads end in the order in which they began.
  void BeginLoad(int device, Duration expected, TimePoint now);
  void EndLoad(int device, TimePoint now) { devices_[device].End(std::nullopt, now); }
  // The model is warm, and `sample` took so long.
  void SetLoaded(int device, int model, const BatchShape& sample, Duration took, TimePoint now);
  // `worker_time` is given if the batch succeeded.
  void EndBatch(int device, const Batch& batch, std::optional<Duration> worker_time, TimePoint now);
  void NoteUpload(int device, Duration took) { devices_[device].NoteUpload(took); }
  // The latest assignment to the device did not reach it.
  void Withdraw(int device) { devices_[device].Withdraw(); }
  // Requests that must run again.
  void Return(Batch batch);
  // The device has lost its models and tasks.
  void Lose(int device, bool is_fault, TimePoint now);
  void Acquit(int device) { devices_[device].Acquit(); }

  const DeviceAccount& device(int device) const { return devices_[device]; }
  bool IsLoadedAnywhere(int model) const;

 private:
  struct ModelQueue {
    BatchQueue queue;
    Signature signature;
    ArrivalGaps gaps;
    Admission admission;
    Haste haste;
    TimePoint next_sweep = kNever;
    TimePoint last_sweep;
    // Until then a device that has lost the model may be back in time for what the others cannot
    // do.
    TimePoint restart_ends;
    // Probes are for models in use, so that an idle daemon stays idle.
    BatchShape sample;
    bool in_use = false;
    bool retired = false;
    bool doubted = false;  // A request was refused on the strength of the estimates.
  };
  using Forecasts = std::map<int, std::vector<Lane>>;

  std::vector<Lane> LanesOf(int model, TimePoint now) const;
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
