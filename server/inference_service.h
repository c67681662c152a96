#ifndef INFERRY_SERVER_INFERENCE_SERVICE_H_
#define INFERRY_SERVER_INFERENCE_SERVICE_H_

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "protos/inference.pb.h"
#include "scheduler/scheduler.h"
#include "server/heap_trimmer.h"
#include "server/metrics.h"
#include "server/repository/model_repository.h"

namespace inferry {

// The inference protocol, free of any transport. Thread-safe, and no call waits for a device.
class InferenceService {
 public:
  // Called exactly once, on any thread.
  using Done = std::function<void(const absl::Status&)>;

  // All three must outlive the service, and it must outlive its calls.
  InferenceService(ModelRepository& repository, Scheduler& scheduler, Metrics& metrics)
      : repository_(repository),
        models_(repository.table()),
        scheduler_(scheduler),
        metrics_(metrics) {}

  // Requests are still served after this, while load balancers take note.
  void AnnounceShutdown() { is_leaving_ = true; }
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
    std::vector<Pieces> raw_inputs;
    int64_t other_bytes = 0;  // What the transport holds beside the request.
  };

  // Both messages, and the raw inputs, must live until `done`.
  void Infer(const inference::ModelInferRequest& request, const Call& call,
             inference::ModelInferResponse& response, Done done);
  // Ends the calls that have this flag early, unless they are being computed or are over.
  void Cancel(const CancelFlag& flag) { scheduler_.Cancel(flag); }
  // Whether the request would leave its model's queue half empty, for senders that can be slowed
  // down.
  bool HasAmpleRoom(const inference::ModelInferRequest& request) const;

 private:
  ModelRepository& repository_;
  const ModelTable& models_;
  Scheduler& scheduler_;
  Metrics& metrics_;
  HeapTrimmer trimmer_;
  std::atomic<bool> is_leaving_ = false;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_INFERENCE_SERVICE_H_
