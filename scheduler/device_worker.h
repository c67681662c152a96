#ifndef INFERRY_SCHEDULER_DEVICE_WORKER_H_
#define INFERRY_SCHEDULER_DEVICE_WORKER_H_

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "scheduler/collate.h"
#include "scheduler/discovery.h"
#include "scheduler/hosted_model.h"
#include "scheduler/ipc/shared_memory.h"
#include "scheduler/observer.h"
#include "scheduler/request.h"
#include "scheduler/worker_process.h"

namespace inferry {

// Keeps a worker running on one device with all its models loaded, and runs batches there.
// Everything happens on the scheduler's thread.
class DeviceWorker {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void OnLoaded(int device, int model) = 0;
    // The slot is free again. `unanswered` holds the requests that must run again, if any.
    virtual void OnBatchEnded(int device, Batch unanswered) = 0;
    // Comes after OnBatchEnded for the batches that the worker had.
    virtual void OnWorkerLost(int device) = 0;
  };

  DeviceWorker(int index, DeviceSpec spec, WorkerOptions options, Listener& listener,
               SchedulerObserver& observer);

  const DeviceSpec& spec() const { return spec_; }

  // `model` must outlive this object.
  void AddModel(const HostedModel& model);

  // OK while the model is loaded here or soon will be.
  absl::Status Outlook(int model) const;
  bool IsLoaded(int model) const;

  // Needs a loaded model and a free slot.
  void Run(Batch batch);

  // For the event loop: call OnReadable when fd() is readable, and OnTimer at wake_time().
  int fd() const { return process_ == nullptr ? -1 : process_->fd(); }
  TimePoint wake_time() const;
  void OnReadable();
  void OnTimer();

  // Ends the worker and fails the batches that it has.
  void Stop(const absl::Status& reason);

 private:
  struct ModelState {
    const HostedModel* model;
    bool loaded = false;
    bool has_loaded = false;  // In some worker. It is then worth trying again and again.
    int failed_loads = 0;     // In a row.
    absl::Status failure;
    TimePoint next_load;
  };
  // A command that awaits its reply.
  struct Pending {
    enum class Kind { kOpen, kLoad, kRun };
    Kind kind;
    int model = 0;
    int slot = 0;
    Batch batch;
    Collation collation;
    TimePoint deadline = TimePoint::max();
  };

  absl::Status Launch();
  bool IsPreparing() const;
  absl::Status LoadNextModel();
  void GiveUpLoading(ModelState& state, const absl::Status& reason);
  // An error from these means that the worker must be replaced.
  absl::Status Handle(const worker::Reply& reply);
  absl::Status HandleBatch(const worker::Reply& reply, Pending& pending);
  void Reject(Batch batch, const Collation& collation, size_t part, const absl::Status& status);
  void Replace(const absl::Status& reason);
  void Blame(Pending& pending, const absl::Status& reason);

  int index_;
  DeviceSpec spec_;
  WorkerOptions options_;
  Listener& listener_;
  SchedulerObserver& observer_;

  std::map<int, ModelState> models_;
  std::unique_ptr<WorkerProcess> process_;
  std::vector<SharedMemory> slots_;
  std::deque<Pending> pending_;
  TimePoint start_time_;
  int failed_starts_ = 0;  // Workers lost in a row before they had opened the device.
  absl::Status last_loss_;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_DEVICE_WORKER_H_
