#ifndef INFERRY_SCHEDULER_SUPERVISOR_DEVICE_WORKER_H_
#define INFERRY_SCHEDULER_SUPERVISOR_DEVICE_WORKER_H_

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "scheduler/api/observer.h"
#include "scheduler/api/request.h"
#include "scheduler/batching/collate.h"
#include "scheduler/devices/discovery.h"
#include "scheduler/devices/memory_budget.h"
#include "scheduler/devices/worker_process.h"
#include "scheduler/ipc/shared_memory.h"
#include "scheduler/policy/residency.h"
#include "scheduler/supervisor/fault_attribution.h"
#include "scheduler/supervisor/hosted_model.h"
#include "scheduler/supervisor/model_loads.h"

namespace inferry {

// Keeps a worker running on one device with all its models loaded, and runs batches there. Used on
// the scheduler's thread, except that another thread may call Run while that one sleeps.
class DeviceWorker {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    // Whether requests are waiting for the model.
    virtual bool IsAwaited(int model) = 0;
    virtual void OnLoadBegun(int device, Duration expected) = 0;
    virtual void OnLoadEnded(int device) = 0;
    // The model is warm, and `took` is the time of `sample`. Called again if that was a guess.
    virtual void OnWarm(int device, int model, const BatchShape& sample, Duration took) = 0;
    // The model has made way, and must get no more batches until it is warm again.
    virtual void OnEvicted(int device, int model) = 0;
    // A batch of several requests has found no memory.
    virtual void OnNoRoom(const Batch& batch) = 0;
    // The slot is free again. `worker_time` is given if the batch succeeded.
    virtual void OnBatchEnded(int device, const Batch& batch,
                              std::optional<Duration> worker_time) = 0;
    // Reports the latest batch's H2D time, on a device that can upload the next batch early.
    virtual void OnUploadTimed(int device, Duration took) = 0;
    // The batch that Run was just given could not be sent.
    virtual void OnBatchWithdrawn(int device) = 0;
    // All of the worker's pending loads and batches are lost with it.
    virtual void OnWorkerLost(int device, bool is_fault) = 0;
    virtual void OnRunAgain(Batch batch) = 0;
    virtual void OnRequestGivenUp(const Request& request) = 0;
  };

  DeviceWorker(int index, DeviceSpec spec, WorkerOptions options, Listener& listener,
               SchedulerObserver& observer);

  const DeviceSpec& spec() const { return spec_; }

  // These three never call the listener. AddModel refuses a model that would exceed the memory
  // budget, even alone if models can be unloaded for it. `sharers` is how many of its devices use
  // the host's memory. The report's warnings are logged once the model is loaded.
  absl::Status AddModel(const HostedModel& model, const LoadReport& report, int64_t sharers);
  // The model must get no more batches, and must stay alive until a call returns true.
  bool RemoveModel(int model);
  LoadState LoadStateOf(int model) const;

  // Loads models that requests wait for, and unloads others. Returns when to call it again, unless
  // a request comes for a model that stands by.
  TimePoint ReviewResidency();

  // Needs a loaded model and a free slot. A healthy device takes no longer than `at_most`.
  void Run(Batch batch, Duration at_most);

  // For the event loop: call OnReadable when fd() is readable, and OnTimer at wake_time(). Loads
  // begin only in OnTimer, so that batches can go first.
  int fd() const { return process_ == nullptr ? -1 : process_->fd(); }
  TimePoint wake_time() const;
  void OnReadable();
  void OnTimer();

  // Kills the worker and fails its pending batches.
  void Stop(const absl::Status& reason);

 private:
  // A command that awaits its reply.
  struct Pending {
    enum class Kind { kOpenDevice, kLoad, kUnload, kRun, kTrim };
    Kind kind;
    Duration limit;  // Counted from when the worker starts it.
    int model = -1;  // Stays so for a command that concerns no model.
    int slot = 0;
    Batch batch;
    Collation collation;
    Duration run_time = {};  // Up to the last sign of progress.
    absl::Status abandoned;  // Why the worker was told to give it up.
    MemoryClaim room;        // What the batch may add to the memory in use.
  };

  void Await(Pending pending);
  MemoryBudget Budget() const;
  // Brings the ledger up to date, and returns the growth.
  int64_t RecordMemory();
  // Claims what the batch is known to add to the memory in use, and a little more if that is free.
  absl::StatusOr<MemoryClaim> ClaimRoom(const Batch& batch, int slot) const;
  bool IsPreparing() const;
  bool IsInUse(int slot) const;
  std::string TaskOf(const Pending& pending) const;
  // An error from these means that the worker must be replaced.
  absl::Status Launch();
  absl::Status LoadNextModel();
  absl::Status Trim();
  absl::Status Handle(const worker::Reply& reply);
  absl::Status HandleOvertaker(const worker::Reply& reply);
  absl::Status HandleProgress(Pending& pending);
  absl::Status HandleOpen(const worker::Reply& reply);
  absl::Status HandleLoad(const worker::Reply& reply, int id);
  void LogKernels(const worker::Reply& reply, const ModelLoads::Entry& entry) const;
  absl::Status HandleUnload(const worker::Reply& reply, int id);
  absl::Status HandleBatch(const worker::Reply& reply, Pending& pending);
  absl::Status HandleTrim(const worker::Reply& reply);
  void Reject(Batch batch, const Collation& collation, size_t part, const absl::Status& status);
  void ForgetProcess();
  void ReplaceIfFailed(const absl::Status& status);
  void Replace(const WorkerLoss& loss);
  void AttributeLoadFault(int model, const WorkerLoss& loss);

  int index_;
  DeviceSpec spec_;
  WorkerOptions options_;
  Listener& listener_;
  SchedulerObserver& observer_;

  ModelLoads loads_;
  Residency residency_;
  int64_t sharers_ = 1;
  uint64_t memory_bytes_ = 0;  // From the worker's latest reply, like the next.
  uint64_t arena_bytes_ = 0;
  MemoryClaim resident_;  // The host memory of the worker and its slots.
  std::unique_ptr<WorkerProcess> process_;
  std::vector<SharedMemory> slots_;
  std::deque<Pending> pending_;
  TimePoint taken_up_;  // When the worker started the oldest pending command.
  TimePoint start_time_;
  TimePoint trim_time_ = kNever;
  std::optional<Duration> opening_took_;
  int failed_starts_ = 0;      // Workers lost in a row before they had opened the device.
  int fruitless_workers_ = 0;  // Likewise, before they had run a batch or lived for kLongLife.
  absl::Status last_loss_;
  int64_t batches_answered_ = 0;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_SUPERVISOR_DEVICE_WORKER_H_
