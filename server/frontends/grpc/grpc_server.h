#ifndef INFERRY_SERVER_FRONTENDS_GRPC_GRPC_SERVER_H_
#define INFERRY_SERVER_FRONTENDS_GRPC_GRPC_SERVER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/config/client_limits.h"
#include "server/frontends/net/listen_address.h"
#include "server/frontends/security/access.h"
#include "server/service/inference_service.h"

namespace inferry {

// The gRPC front end, with the standard health and reflection services. One thread per four cores
// serves the sockets, and a few helpers parse long messages. A waiting request holds no thread.
// Stop the scheduler and the repository first: the destructor then delivers the answers and closes.
class GrpcServer {
 public:
  // `service` and `access` must outlive the server.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(InferenceService& service,
                                                           const Access& access,
                                                           const ListenAddress& address,
                                                           const ClientLimits& limits);
  virtual ~GrpcServer() = default;

  virtual int port() const = 0;
  // Sets how long the destructor waits for clients to read their answers.
  virtual void DeliverUntil(TimePoint end) = 0;
  // Sets what the health service reports. StopServing makes it false permanently.
  virtual void SetServing(bool serving) = 0;
  virtual void StopServing() = 0;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_GRPC_GRPC_SERVER_H_
