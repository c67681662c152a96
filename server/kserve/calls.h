#ifndef INFERRY_SERVER_KSERVE_CALLS_H_
#define INFERRY_SERVER_KSERVE_CALLS_H_

#include <functional>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "protos/inference.pb.h"
#include "server/kserve/infer_codec.h"
#include "server/service/inference_service.h"

namespace inferry::kserve {

// The calls of the KServe protocol and of Triton's extensions, for any transport.

// Called exactly once, on any thread.
using Done = std::function<void(const absl::Status&)>;

// Both messages, and the raw inputs, must live until `done`.
void Infer(InferenceService& service, const inference::ModelInferRequest& request, const Call& call,
           inference::ModelInferResponse& response, Done done);
bool HasAmpleRoom(const InferenceService& service, const inference::ModelInferRequest& request);

inference::ServerMetadataResponse ServerMetadata();
// The answer to a call of an extension that ServerMetadata does not list.
absl::Status Unsupported(absl::string_view extension);

absl::Status ModelMetadata(const InferenceService& service,
                           const inference::ModelMetadataRequest& request,
                           inference::ModelMetadataResponse& response);
absl::Status ModelConfig(const InferenceService& service,
                         const inference::ModelConfigRequest& request,
                         inference::ModelConfigResponse& response);
absl::Status ModelStatistics(const InferenceService& service,
                             const inference::ModelStatisticsRequest& request,
                             inference::ModelStatisticsResponse& response);

// It reads the disk.
absl::Status RepositoryIndex(const InferenceService& service,
                             const inference::RepositoryIndexRequest& request,
                             inference::RepositoryIndexResponse& response);
void LoadModel(InferenceService& service, const inference::RepositoryModelLoadRequest& request,
               Done done);
void UnloadModel(InferenceService& service, const inference::RepositoryModelUnloadRequest& request,
                 Done done);

}  // namespace inferry::kserve

#endif  // INFERRY_SERVER_KSERVE_CALLS_H_
