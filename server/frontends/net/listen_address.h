#ifndef INFERRY_SERVER_FRONTENDS_NET_LISTEN_ADDRESS_H_
#define INFERRY_SERVER_FRONTENDS_NET_LISTEN_ADDRESS_H_

#include <sys/socket.h>

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "engine/base/file.h"

namespace inferry {

// One IP address and a port.
class ListenAddress {
 public:
  // Takes an IPv4 or IPv6 address, or a host name, of which IPv4 is preferred. The port is 0.
  static absl::StatusOr<ListenAddress> Resolve(absl::string_view host);

  ListenAddress WithPort(int port) const;

  // Such as "127.0.0.1:8001" or "[::1]:8001".
  std::string ToString() const;
  bool IsLoopback() const;
  // For IPv6: all of IPv4 if it is all of IPv6, and else the loopback address.
  ListenAddress AsIpv4() const;

  // Gives a listening socket that does not block. `flag` is how a user picks another port.
  absl::StatusOr<UniqueFd> Listen(absl::string_view flag) const;

 private:
  std::string ip_;
  int port_ = 0;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_NET_LISTEN_ADDRESS_H_
