#ifndef INFERRY_SERVER_FRONTENDS_HTTP_CONNECTION_H_
#define INFERRY_SERVER_FRONTENDS_HTTP_CONNECTION_H_

#include <atomic>
#include <cstddef>

#include "engine/base/file.h"
#include "server/config/client_limits.h"
#include "server/frontends/http/routes.h"
#include "server/frontends/net/open_calls.h"
#include "server/frontends/security/access.h"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming): the name is Boost's.
}  // namespace boost::asio

namespace inferry {

// State shared by all HTTP connections. It outlives them.
struct HttpEnvironment {
  const HttpRoutes& routes;
  const Access& access;
  ClientLimits limits;
  bool may_use_tls = true;
  OpenCalls open_calls;
  std::atomic<size_t> connections = 0;
  std::atomic<size_t> excess_connections = 0;  // Over the limit, and being refused.
  std::atomic<size_t> buffered_bytes = 0;
};

// Serves HTTP/1.1 on the socket until it closes. Thread-safe. Only one thread may run `context`.
void ServeHttpConnection(boost::asio::io_context& context, HttpEnvironment& environment,
                         UniqueFd socket);

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_HTTP_CONNECTION_H_
