#ifndef INFERRY_SCHEDULER_LOADING_DEPLOYMENT_H_
#define INFERRY_SCHEDULER_LOADING_DEPLOYMENT_H_

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "scheduler/api/model_state.h"
#include "scheduler/loading/compiler.h"
#include "scheduler/supervisor/device_worker.h"
#include "scheduler/supervisor/hosted_model.h"

namespace inferry {

// Tracks a model's loading and unloading on each device, and decides whether its requests wait or
// fail. Has no clock and no lock.
class Deployment {
 public:
  using Workers = absl::Span<const std::unique_ptr<DeviceWorker>>;

  Deployment(HostedModel model, const std::vector<int>& devices);

  const HostedModel& model() const { return model_; }

  // Records a compile result for device `number` and all its parts. The first success fills in the
  // model's signature and metadata, and returns true.
  bool OnCompiled(int number, absl::StatusOr<CompiledModel> result, Workers workers);

  // Hands the model to the workers that are ready for it, and updates the state below. Returns when
  // to call again if no worker reports anything sooner.
  TimePoint Review(Workers workers, Duration restart_wait, TimePoint now);

  // Retries the devices that had no room for the model.
  void OnMemoryFreed();
  void OnEvicted() { stands_by_ = true; }
  // From now on, Review takes it off the workers. The state must be kReady or kFailed.
  void Drain() { state_ = ModelState::kDraining; }

  ModelState state() const { return state_; }
  // Whether a compilation has succeeded, so that the model has a signature and a queue.
  bool is_compiled() const { return is_compiled_; }
  // Whether no device is still on its first try.
  bool is_settled() const { return is_settled_ || state_ == ModelState::kDraining; }
  // Whether some device loads it when a request waits.
  bool stands_by() const { return stands_by_; }
  // Why its requests should fail at once. Before it has served, that is final.
  const absl::Status& failure() const { return failure_; }

 private:
  struct Site {
    int device;
    std::optional<absl::Status> compilation;
    LoadReport report;
    bool is_handed_over = false;
    bool had_no_room = false;
  };

  void HandOver(Site& site, Workers workers);
  void TakeBack(Workers workers);

  HostedModel model_;
  std::vector<Site> sites_;
  ModelState state_ = ModelState::kLoading;
  bool is_compiled_ = false;
  bool is_settled_ = false;
  bool stands_by_ = false;
  std::optional<TimePoint> outage_start_;
  absl::Status failure_;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_LOADING_DEPLOYMENT_H_
