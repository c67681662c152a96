#ifndef INFERRY_CLIENTS_CPP_TRANSPORT_H_
#define INFERRY_CLIENTS_CPP_TRANSPORT_H_

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/cpp/inferry/client.h"
#include "protos/inference.pb.h"

namespace inferry::client {

// Carries the protocol's messages to a server and back. Thread-safe.
class Transport {
 public:
  // nullopt means the transport's own timeout.
  using Limit = std::optional<Deadline>;

  virtual ~Transport() = default;

  // Asks about the server if the request has no model name.
  virtual absl::StatusOr<bool> IsReady(const inference::ModelReadyRequest& request,
                                       Limit limit) = 0;
  virtual absl::Status Metadata(const inference::ModelMetadataRequest& request,
                                inference::ModelMetadataResponse& response, Limit limit) = 0;
  virtual absl::Status Config(const inference::ModelConfigRequest& request,
                              inference::ModelConfigResponse& response, Limit limit) = 0;
  virtual absl::StatusOr<std::string> Status(Limit limit) = 0;
  // `contents` replace the request's raw contents, so that they are copied only if needed.
  virtual absl::Status Infer(inference::ModelInferRequest request,
                             const std::vector<std::string_view>& contents,
                             inference::ModelInferResponse& response, Limit limit) = 0;
};

absl::StatusOr<std::shared_ptr<Transport>> MakeGrpcTransport(const Options& options);

}  // namespace inferry::client

#endif  // INFERRY_CLIENTS_CPP_TRANSPORT_H_
