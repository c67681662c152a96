#ifndef INFERRY_SCHEDULER_SCHEDULER_H_
#define INFERRY_SCHEDULER_SCHEDULER_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "engine/core/file.h"
#include "scheduler/batch_queue.h"
#include "scheduler/device_worker.h"
#include "scheduler/discovery.h"
#include "scheduler/dispatcher.h"
#include "scheduler/hosted_model.h"
#include "scheduler/observer.h"
#include "scheduler/request.h"

namespace inferry {

// Takes requests from any thread, and has them answered by one worker process per device. One
// thread of its own drives the dispatcher and all workers.
class Scheduler : private DeviceWorker::Listener {
 public:
  // `observer` must outlive the scheduler.
  static absl::StatusOr<std::unique_ptr<Scheduler>> Create(const std::vector<DeviceSpec>& devices,
                                                           const WorkerOptions& options,
                                                           SchedulerObserver& observer);

  ~Scheduler() override { Stop(Duration()); }

  // Blocks until every device has the model warm or has failed to; one device is enough. The result
  // lives as long as the scheduler, and its batch limit is the one that the model allows.
  absl::StatusOr<const HostedModel*> LoadModel(HostedModel given) ABSL_LOCKS_EXCLUDED(mutex_);

  // Whether some device has the model warm right now.
  bool IsReady(const HostedModel& model) ABSL_LOCKS_EXCLUDED(mutex_);

  // `request` has been checked against the signature. A refusal calls its `done` before returning.
  void Submit(const HostedModel& model, std::unique_ptr<Request> request)
      ABSL_LOCKS_EXCLUDED(mutex_);

  // Refuses new requests, cancels loading, and returns when all accepted requests are answered.
  // Those that are not done after `grace` fail. Call it from one thread only.
  void Stop(Duration grace) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct ModelEntry {
    std::unique_ptr<HostedModel> model;
    std::vector<int> devices_to_tell;  // Those that should load it and do not know yet.
    bool settled = false;              // No device is still on its first attempt.
    absl::Status outlook;              // Why no device can serve it.
  };

  Scheduler(WorkerOptions options, SchedulerObserver& observer, int devices);

  absl::StatusOr<std::vector<int>> CompileForDevices(HostedModel& model);

  // The rest run on the scheduler's thread.
  void Loop();
  void AnnounceNewModels();
  void ReviewModels();
  void DispatchBatches();
  bool IsFinished();
  void WaitForEvents();
  std::optional<TimePoint> WakeTime();
  void FailWaiting(int model, const absl::Status& status);

  void OnLoaded(int device, int model) override;
  void OnBatchEnded(int device, Batch unanswered) override;
  void OnWorkerLost(int device) override;

  void ReportQueue(int model) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const WorkerOptions options_;
  SchedulerObserver& observer_;
  UniqueFd wake_event_;
  UniqueFd stop_event_;  // Stays readable once set.

  absl::Mutex mutex_;
  Dispatcher dispatcher_ ABSL_GUARDED_BY(mutex_);
  std::map<int, ModelEntry> models_ ABSL_GUARDED_BY(mutex_);
  std::optional<TimePoint> stop_by_ ABSL_GUARDED_BY(mutex_);

  std::vector<std::unique_ptr<DeviceWorker>> workers_;
  std::thread thread_;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_SCHEDULER_H_
