#ifndef INFERRY_SCHEDULER_SUPERVISOR_DEVICE_WORKER_H_
#define INFERRY_SCHEDULER_SUPERVISOR_DEVICE_WORKER_H_

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "scheduler/api/observer.h"
#include "scheduler/api/request.h"
#include "scheduler/batching/collate.h"
#include "scheduler/devices/discovery.h"
#include "scheduler/devices/worker_process.h"
#include "scheduler/ipc/shared_memory.h"
#include "scheduler/supervisor/fault_attribution.h"
#include "scheduler/supervisor/hosted_model.h"
#include "scheduler/supervisor/model_loads.h"

namespace inferry {

// Keeps a worker running on one device with all its models loaded, and runs batches there.
// Everything happens on the scheduler's thread, except that another may call Run while that sleeps.
class DeviceWorker {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    // Whether requests wait for it.
    virtual bool IsAwaited(int model) = 0;
    virtual void OnLoadBegun(int device, Duration expected) = 0;
    virtual void OnLoadEnded(int device) = 0;
    // The model is warm, and `sample` took so long. It comes again if that was only a guess.
    virtual void OnWarm(int device, int model, const BatchShape& sample, Duration took) = 0;
    // The slot is free again. `worker_time` is given if the batch succeeded.
    virtual void OnBatchEnded(int device, const Batch& batch,
                              std::optional<Duration> worker_time) = 0;
    // The latest batch's H2D, on a device that can do the next one's ahead of time.
    virtual void OnUploadTimed(int device, Duration took) = 0;
    // The batch that Run was just given could not be sent.
    virtual void OnBatchWithdrawn(int device) = 0;
    // With all that it had begun.
    virtual void OnWorkerLost(int device, bool is_fault) = 0;
    virtual void OnRunAgain(Batch batch) = 0;
    virtual void OnConvicted(const Request& request) = 0;
  };

  DeviceWorker(int index, DeviceSpec spec, WorkerOptions options, Listener& listener,
               SchedulerObserver& observer);

  const DeviceSpec& spec() const { return spec_; }

  // These three never call the listener. A model that would pass the memory budget is refused. The
  // report's notes are logged once it is loaded.
  absl::Status AddModel(const HostedModel& model, const LoadReport& report, uint64_t free_on_host);
  // The model gets no more batches. It must live until a call gives true.
  bool RemoveModel(int model);
  LoadState LoadStateOf(int model) const;

  // Needs a loaded model and a free slot. A sound device takes no longer than `at_most`.
  void Run(Batch batch, Duration at_most);

  // For the event loop: call OnReadable when fd() is readable, and OnTimer at wake_time(). Loads
  // begin only in the latter, so that batches can go first.
  int fd() const { return process_ == nullptr ? -1 : process_->fd(); }
  TimePoint wake_time() const;
  void OnReadable();
  void OnTimer();

  // Ends the worker and fails the batches that it has.
  void Stop(const absl::Status& reason);

 private:
  // A command that awaits its reply.
  struct Pending {
    enum class Kind { kDynamic, kLoad, kUnload, kRun };
    Kind kind;
    Duration limit;  // From when the worker takes it up.
    int model = 0;
    int slot = 0;
    Batch batch;
    Collation collation;
  };

  void Await(Pending pending);
  bool IsPreparing() const;
  // An error from these means that the worker must be replaced.
  absl::Status Launch();
  absl::Status LoadNextModel();
  absl::Status Handle(const worker::Reply& reply);
  absl::Status HandleOpen(const worker::Reply& reply);
  absl::Status HandleLoad(const worker::Reply& reply, int id);
  void LogKernels(const worker::Reply& reply, const ModelLoads::Entry& entry) const;
  absl::Status HandleUnload(const worker::Reply& reply, int id);
  absl::Status HandleBatch(const worker::Reply& reply, Pending& pending);
  void Reject(Batch batch, const Collation& collation, size_t part, const absl::Status& status);
  void ReplaceIfFailed(const absl::Status& status);
  void Replace(const Loss& loss);
  void AttributeLoadFault(int model, const Loss& loss);

  int index_;
  DeviceSpec spec_;
  WorkerOptions options_;
  Listener& listener_;
  SchedulerObserver& observer_;

  ModelLoads loads_;
  uint64_t memory_bytes_ = 0;  // As the worker last said.
  std::unique_ptr<WorkerProcess> process_;
  std::vector<SharedMemory> slots_;
  std::deque<Pending> pending_;
  TimePoint taken_up_;  // When the oldest pending command's turn came.
  TimePoint start_time_;
  std::optional<Duration> opening_took_;
  int failed_starts_ = 0;      // Workers lost in a row before they had opened the device.
  int fruitless_workers_ = 0;  // And before they had run a batch or lived for a while.
  absl::Status last_loss_;
  int64_t batches_answered_ = 0;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_SUPERVISOR_DEVICE_WORKER_H_
