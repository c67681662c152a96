#ifndef INFERRY_SERVER_SERVICE_INFERENCE_SERVICE_H_
#define INFERRY_SERVER_SERVICE_INFERENCE_SERVICE_H_

#include <atomic>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "scheduler/scheduler.h"
#include "server/metrics/failure_log.h"
#include "server/metrics/metrics.h"
#include "server/repository/model_repository.h"
#include "server/servable/servable.h"
#include "server/service/detectors.h"
#include "server/service/heap_trimmer.h"

namespace inferry {

// What every front end calls. It finds a request's model, runs it and counts it, and knows no
// protocol. Thread-safe, and no call waits for a device.
class InferenceService final : public ModelRouter {
 public:
  // The first three must outlive the service, and it must outlive its calls.
  InferenceService(ModelRepository& repository, Scheduler& scheduler, Metrics& metrics,
                   const config::Config& config = {});

  ModelRepository& repository() const { return repository_; }

  // An empty `version` is the newest. A front end passes its own error in place of a request that
  // it could not decode, so that the failure counts for the model.
  void Infer(const std::string& name, absl::string_view version,
             absl::StatusOr<InferRequest> request, InferDone done) override;
  // An empty claim on an account of the memory ledger.
  MemoryClaim Claim(std::string account) const {
    return {scheduler_.options().memory, std::move(account)};
  }
  // Counts and logs a request that fails before it reaches Infer. `model` may be any text.
  void CountRefusal(const std::string& model, const absl::Status& status);
  // Ends the requests that have this flag early, unless they are being computed or are over.
  void Cancel(const CancelFlag& flag) { scheduler_.Cancel(flag); }
  // As in Servable.
  bool HasAmpleRoom(const std::string& name, absl::string_view version,
                    const InferRequest& request) const override;

  absl::Status CheckReady() const;
  bool IsReady() const { return CheckReady().ok(); }
  absl::Status CheckModelReady(const std::string& name, absl::string_view version) const;
  std::string StatusReport() const;

  // The object detectors, and the one for a client that names none.
  std::vector<std::string> Detectors() const;
  absl::StatusOr<std::string> ChooseDetector();
  // With load_on_demand, that choice waits until the first models have been compiled.
  void WhenDetectorIsKnown(std::function<void()> then);

  // For a caller in this process, which reports its own failures.
  void MuteFailures() { failures_.Mute(); }
  // Reports "not ready" from now on, for load balancers. Requests are still served.
  void AnnounceShutdown() { is_leaving_ = true; }

 private:
  void Run(const std::string& name, absl::string_view version, absl::StatusOr<InferRequest> request,
           InferDone done);

  ModelRepository& repository_;
  const ModelTable& models_;
  Scheduler& scheduler_;
  Metrics& metrics_;
  FailureLog failures_;
  HeapTrimmer trimmer_;
  std::atomic<bool> is_leaving_ = false;
  const std::string named_detector_;
  DefaultDetector default_detector_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_SERVICE_INFERENCE_SERVICE_H_
