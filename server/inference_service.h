#ifndef INFERRY_SERVER_INFERENCE_SERVICE_H_
#define INFERRY_SERVER_INFERENCE_SERVICE_H_

#include <functional>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "protos/inference.pb.h"
#include "scheduler/scheduler.h"
#include "server/heap_trimmer.h"
#include "server/model_repository.h"

namespace inferry {

// The inference protocol, free of any transport. Thread-safe, and no call blocks.
class InferenceService {
 public:
  // Both must outlive the service, and it must outlive its calls.
  InferenceService(const ModelRepository& models, Scheduler& scheduler)
      : models_(models), scheduler_(scheduler) {}

  // Whether loading is over and some model can be served.
  bool IsReady() const;
  bool IsModelReady(absl::string_view name, absl::string_view version) const;

  static inference::ServerMetadataResponse ServerMetadata();
  absl::Status ModelMetadata(const inference::ModelMetadataRequest& request,
                             inference::ModelMetadataResponse& response) const;
  absl::Status ModelConfig(const inference::ModelConfigRequest& request,
                           inference::ModelConfigResponse& response) const;
  absl::Status ModelStatistics(const inference::ModelStatisticsRequest& request,
                               inference::ModelStatisticsResponse& response) const;

  // What the transport knows of a call.
  struct Call {
    TimePoint deadline = kNever;
    CancelFlag cancelled;  // May be null.
  };

  // Calls `done` exactly once, on any thread. Both messages must live until then.
  void Infer(const inference::ModelInferRequest& request, const Call& call,
             inference::ModelInferResponse& response,
             std::function<void(const absl::Status&)> done);
  // Ends the call early, unless it is being computed or is over.
  void Cancel(const Call& call) { scheduler_.Cancel(call.cancelled); }

 private:
  const ModelRepository& models_;
  Scheduler& scheduler_;
  HeapTrimmer trimmer_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_INFERENCE_SERVICE_H_
