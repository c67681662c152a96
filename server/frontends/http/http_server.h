#ifndef INFERRY_SERVER_FRONTENDS_HTTP_HTTP_SERVER_H_
#define INFERRY_SERVER_FRONTENDS_HTTP_HTTP_SERVER_H_

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/config/client_limits.h"
#include "server/frontends/net/listen_address.h"
#include "server/frontends/security/access.h"
#include "server/service/inference_service.h"

namespace inferry {

// The HTTP front end. One thread serves all sockets, and a few helpers handle JSON and compression.
// A waiting request holds no thread. Stop the scheduler and the repository first: the destructor
// then delivers the answers and closes.
class HttpServer {
 public:
  // `service` and `access` must outlive the server.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(InferenceService& service,
                                                           const Access& access,
                                                           const ListenAddress& address,
                                                           const ClientLimits& limits);
  // For the metrics port, which has neither TLS nor tokens. `page` is called on the server's
  // thread.
  static absl::StatusOr<std::unique_ptr<HttpServer>> StartForMetrics(
      InferenceService& service, const Access& access, const ListenAddress& address,
      ClientLimits limits, std::function<std::string()> page);
  virtual ~HttpServer() = default;

  virtual int port() const = 0;
  // Sets how long the destructor waits for clients to read their answers.
  virtual void DeliverUntil(TimePoint end) = 0;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_HTTP_HTTP_SERVER_H_
