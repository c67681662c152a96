#ifndef INFERRY_SCHEDULER_SCHEDULER_H_
#define INFERRY_SCHEDULER_SCHEDULER_H_

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/base/file.h"
#include "scheduler/api/observer.h"
#include "scheduler/api/request.h"
#include "scheduler/devices/discovery.h"
#include "scheduler/loading/compiler.h"
#include "scheduler/loading/deployment.h"
#include "scheduler/policy/dispatcher.h"
#include "scheduler/supervisor/device_worker.h"
#include "scheduler/supervisor/hosted_model.h"

namespace inferry {

// Takes requests from any thread, and has them answered by one worker process per device. One
// thread of its own drives the dispatcher and all workers, but if it is idle, a small request is
// dispatched on the caller's thread. Only observers are called under its lock.
class Scheduler : private DeviceWorker::Listener {
 public:
  // `observer` must outlive the scheduler.
  static absl::StatusOr<std::unique_ptr<Scheduler>> Create(const std::vector<DeviceSpec>& devices,
                                                           const WorkerOptions& options,
                                                           SchedulerObserver& observer);

  ~Scheduler() override { Stop(Duration()); }

  // Blocks until one device has the model warm or on standby, or all have failed to; the others
  // follow when they can. The result lives until it is unloaded, and its batch limit is the one
  // that the model allows.
  absl::StatusOr<const HostedModel*> LoadModel(HostedModel given);

  // Blocks until every device has loaded `model` or has failed to, for at most `limit`. Null stands
  // for all models.
  void AwaitAllDevices(Duration limit, const HostedModel* model = nullptr);

  // The model's requests no longer wait to fill a batch.
  void Retire(const HostedModel& model);
  // For a model whose requests have all been answered. Blocks until its memory is free, or for a
  // few seconds if a device is slow.
  void UnloadModel(const HostedModel& model);

  // Whether some device has the model warm right now, or loads it on demand.
  bool IsReady(const HostedModel& model);

  // `watcher` is called whenever that may have changed for some model, until Stop returns, on the
  // scheduler's thread.
  void WatchReadiness(std::function<void()> watcher);

  // Whether a request of this size would leave the model's queue half empty.
  bool HasAmpleRoom(const HostedModel& model, int64_t items, int64_t bytes);
  // `request` has been checked against the signature. Its `done`, or that of any other request, may
  // be called before this returns.
  void Submit(const HostedModel& model, std::unique_ptr<Request> request);

  // The number of iterations of the scheduler's loop. Each call causes another, so the number grows
  // from call to call unless the thread is stuck.
  uint64_t CountRounds();

  // The request with this flag fails with CANCELLED, unless it is already running.
  void Cancel(const CancelFlag& flag);

  // Refuses new requests, cancels loading, and returns when all accepted requests are answered.
  // Those that are not done after `grace` fail. Call it from one thread only.
  void Stop(Duration grace);

  size_t device_count() const { return devices_.size(); }
  const WorkerOptions& options() const { return options_; }

 private:
  Scheduler(std::vector<DeviceSpec> devices, WorkerOptions options);

  void OnCompiled(int number, const HostedModel& model, absl::StatusOr<CompiledModel> result);
  void Wake() const;
  // Unlocks, and then answers the requests that the dispatcher has refused, of any model.
  void AnswerRefused(std::unique_lock<std::mutex> lock);

  // Dispatches on the caller's thread if the scheduler's thread sleeps. Returns whether that thread
  // may go on sleeping. A caller that caught an exception would leave a batch half sent.
  bool DispatchHere() noexcept;

  // The rest run on the scheduler's thread, or on a caller's that holds `turn_`.
  void Loop();
  void ReviewModels();
  void ReviewResidency();
  void DispatchBatches();
  bool IsFinished();
  void WaitForEvents(std::unique_lock<std::mutex>& turn);
  TimePoint WakeTime();

  bool IsAwaited(int model) override;
  void OnLoadBegun(int device, Duration expected) override;
  void OnLoadEnded(int device) override;
  void OnWarm(int device, int model, const BatchShape& sample, Duration took) override;
  void OnEvicted(int device, int model) override;
  void OnNoRoom(const Batch& batch) override;
  void OnBatchEnded(int device, const Batch& batch, std::optional<Duration> worker_time) override;
  void OnUploadTimed(int device, Duration took) override;
  void OnBatchWithdrawn(int device) override;
  void OnWorkerLost(int device, bool is_fault) override;
  void OnRunAgain(Batch batch) override;
  void OnRequestGivenUp(const Request& request) override;

  // These need the lock.
  void Drain(Deployment& deployment);
  void ReportQueue(int model);
  void ReportCost(int device, int model, int64_t item_work);

  const std::vector<DeviceSpec> devices_;
  const WorkerOptions options_;
  UniqueFd wake_event_;
  UniqueFd stop_event_;  // Stays readable once set.

  // Not Abseil's, whose locking ThreadSanitizer cannot see in Debian's build.
  std::mutex mutex_;  // Guards the rest of this paragraph.
  Dispatcher dispatcher_;
  std::map<int, Deployment> models_;
  TimePoint next_review_ = kNever;
  std::optional<TimePoint> stop_by_;
  bool has_ended_ = false;
  int next_id_ = 0;
  std::function<void()> readiness_watcher_;
  std::map<int, std::unique_ptr<Compiler>> compilers_;  // By device number.

  // The scheduler's thread holds this unless it sleeps. It is taken before `mutex_`.
  std::mutex turn_;  // Guards the rest of this paragraph, but for the specs of the workers.
  std::vector<std::unique_ptr<DeviceWorker>> workers_;
  TimePoint alarm_ = kNever;  // When that sleep ends at the latest.

  std::atomic<uint64_t> rounds_ = 0;
  std::condition_variable reviewed_;
  std::thread thread_;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_SCHEDULER_H_
