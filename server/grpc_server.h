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
  // `service` must outlive the server.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(InferenceService& service,
                                                           const ListenAddress& address,
                                                           int max_request_bytes);

  virtual ~GrpcServer() = default;

  virtual int port() const = 0;

  // What the health service reports. Once it is false again, it stays so.
  virtual void SetServing(bool serving) = 0;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_GRPC_SERVER_H_
