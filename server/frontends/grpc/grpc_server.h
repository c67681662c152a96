#ifndef INFERRY_SERVER_FRONTENDS_GRPC_GRPC_SERVER_H_
#define INFERRY_SERVER_FRONTENDS_GRPC_GRPC_SERVER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "server/config/client_limits.h"
#include "server/frontends/net/listen_address.h"
#include "server/frontends/security/access.h"
#include "server/service/inference_service.h"

namespace inferry {

// The gRPC front end, with the standard health and reflection services. A thread for every four
// cores has the sockets, and a few others parse long messages. A waiting request holds none. Stop
// the scheduler and the repository before destroying it: it then delivers the answers and closes.
class GrpcServer {
 public:
  // `service` and `access` must outlive the server.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(InferenceService& service,
                                                           const Access& access,
                                                           const ListenAddress& address,
                                                           const ClientLimits& limits);
  virtual ~GrpcServer() = default;

  virtual int port() const = 0;
  // Until when clients may read their answers, once it is being destroyed.
  virtual void DeliverUntil(TimePoint end) = 0;
  // What the health service reports, until StopServing makes it false for good.
  virtual void SetServing(bool serving) = 0;
  virtual void StopServing() = 0;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_GRPC_GRPC_SERVER_H_
