#ifndef INFERRY_SERVER_SERVICE_INFERENCE_SERVICE_H_
#define INFERRY_SERVER_SERVICE_INFERENCE_SERVICE_H_

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "protos/inference.pb.h"
#include "scheduler/scheduler.h"
#include "server/kserve/photo_request.h"
#include "server/metrics/failure_log.h"
#include "server/metrics/metrics.h"
#include "server/repository/model_repository.h"
#include "server/service/detectors.h"
#include "server/service/heap_trimmer.h"
#include "server/service/photo_pool.h"

namespace inferry {

// The inference protocol, free of any transport. Thread-safe, and no call waits for a device.
class InferenceService {
 public:
  // Called exactly once, on any thread.
  using Done = std::function<void(const absl::Status&)>;

  // The first three must outlive the service, and it must outlive its calls.
  InferenceService(ModelRepository& repository, Scheduler& scheduler, Metrics& metrics,
                   const config::Config& config = {});

  // For a caller in this process, which reports its own failures.
  void MuteFailures() { failures_.Mute(); }
  // Requests are still served after this, while load balancers take note.
  void AnnounceShutdown() { is_leaving_ = true; }
  // Takes no more photos, and waits for those that are being decoded, until `deadline`. Call it
  // before stopping the scheduler, and again after, for their answers.
  void FinishPhotos(TimePoint deadline) { photos_.CloseAndWait(deadline); }
  absl::Status CheckReady() const;
  bool IsReady() const { return CheckReady().ok(); }
  absl::Status CheckModelReady(const std::string& name, absl::string_view version) const;

  static inference::ServerMetadataResponse ServerMetadata();
  // The answer to a call of one of Triton's extensions that is not listed there.
  static absl::Status Unsupported(absl::string_view extension);

  absl::Status ModelMetadata(const inference::ModelMetadataRequest& request,
                             inference::ModelMetadataResponse& response) const;
  absl::Status ModelConfig(const inference::ModelConfigRequest& request,
                           inference::ModelConfigResponse& response) const;
  absl::Status ModelStatistics(const inference::ModelStatisticsRequest& request,
                               inference::ModelStatisticsResponse& response) const;

  std::string StatusReport() const;

  // The models that find objects in photos, and the one for a client that names none.
  std::vector<std::string> Detectors() const;
  absl::StatusOr<std::string> ChooseDetector();

  // It reads the disk.
  absl::Status RepositoryIndex(const inference::RepositoryIndexRequest& request,
                               inference::RepositoryIndexResponse& response) const;
  void LoadModel(const inference::RepositoryModelLoadRequest& request, Done done);
  void UnloadModel(const inference::RepositoryModelUnloadRequest& request, Done done);

  // What the transport knows of a call.
  struct Call {
    TimePoint deadline = kNever;
    CancelFlag cancelled;  // May be null.
    // In place of the request's raw contents, so that they need not be copied there.
    std::vector<ByteSpans> raw_inputs;
    int64_t other_bytes = 0;  // What the transport holds beside the request.
    PhotoClient photo_client = PhotoClient::kOther;
  };

  // Both messages, and the raw inputs, must live until `done`.
  void Infer(const inference::ModelInferRequest& request, const Call& call,
             inference::ModelInferResponse& response, Done done);
  // Counts and logs an inference request that fails before it gets to Infer. `model` may be any
  // text.
  void CountRefusal(const std::string& model, const absl::Status& status);
  // Ends the calls that have this flag early, unless they are being computed or are over.
  void Cancel(const CancelFlag& flag) { scheduler_.Cancel(flag); }
  // Whether the request would leave its model's queue half empty, for senders that can be slowed
  // down.
  bool HasAmpleRoom(const inference::ModelInferRequest& request) const;

 private:
  // Counts a request from now on, and gives what is to be called with its outcome once its outputs
  // are in `response`.
  std::function<void(const absl::StatusOr<Response>&)> Begin(
      std::shared_ptr<const ServedModel> model, const inference::ModelInferRequest& request,
      int64_t held_bytes, TimePoint start, inference::ModelInferResponse& response, Done done);
  ModelRepository& repository_;
  const ModelTable& models_;
  Scheduler& scheduler_;
  Metrics& metrics_;
  FailureLog failures_;
  HeapTrimmer trimmer_;
  std::atomic<bool> is_leaving_ = false;
  const std::string named_detector_;
  DefaultDetector default_detector_;
  const double max_photo_megapixels_;
  PhotoPool photos_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_SERVICE_INFERENCE_SERVICE_H_
