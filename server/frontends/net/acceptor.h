#ifndef INFERRY_SERVER_FRONTENDS_NET_ACCEPTOR_H_
#define INFERRY_SERVER_FRONTENDS_NET_ACCEPTOR_H_

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/base/file.h"
#include "server/frontends/net/listen_address.h"

namespace inferry {

// Accepts a port's connections on its own thread, until destroyed. Closes new connections when the
// process is nearly out of descriptors.
class Acceptor {
 public:
  // Receives each accepted socket, in non-blocking mode.
  using Handler = std::function<void(UniqueFd)>;

  // `flag` is the command-line flag that sets the port, for error messages.
  static absl::StatusOr<std::unique_ptr<Acceptor>> Start(const ListenAddress& address,
                                                         absl::string_view flag, Handler handler);
  ~Acceptor();

  int port() const;

 private:
  Acceptor(UniqueFd socket, Handler handler);

  void Loop();

  UniqueFd socket_;
  Handler handler_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

// This many connections over a port's limit get an error message. Further ones are just closed.
inline constexpr size_t kMostExcessConnections = 64;

// Returns the error text for a connection over the limit, and logs it at a limited rate.
std::string TooManyConnections(size_t limit);

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_NET_ACCEPTOR_H_
