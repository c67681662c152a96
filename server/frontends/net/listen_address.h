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
  // Takes an IP address or a host name, preferring the name's IPv4 address. The port is 0.
  static absl::StatusOr<ListenAddress> Resolve(absl::string_view host);

  ListenAddress WithPort(int port) const;

  // Such as "127.0.0.1:8001" or "[::1]:8001".
  std::string ToString() const;
  bool IsLoopback() const;
  // Maps the IPv6 wildcard to the IPv4 wildcard, and other IPv6 addresses to IPv4 loopback.
  ListenAddress AsIpv4() const;

  // Returns a non-blocking listening socket. Errors name `flag` as the way to pick another port.
  absl::StatusOr<UniqueFd> Listen(absl::string_view flag) const;

 private:
  std::string ip_;
  int port_ = 0;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_NET_LISTEN_ADDRESS_H_
