#ifndef INFERRY_SERVER_GRPC_SERVER_H_
#define INFERRY_SERVER_GRPC_SERVER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/inference_service.h"
#include "server/listen_address.h"

namespace inferry {

// The gRPC front end, with the standard health and reflection services. A waiting request holds no
// thread. Stop the scheduler before destroying it: it then delivers the answers and closes.
class GrpcServer {
 public:
  struct Limits {
    int max_request_bytes;
    size_t buffer_bytes;  // For all messages that are on their way in.
  };

  // `service` must outlive the server.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(InferenceService& service,
                                                           const ListenAddress& address,
                                                           const Limits& limits);

  virtual ~GrpcServer() = default;

  virtual int port() const = 0;

  // What the health service reports, until StopServing makes it false for good.
  virtual void SetServing(bool serving) = 0;
  virtual void StopServing() = 0;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_GRPC_SERVER_H_
