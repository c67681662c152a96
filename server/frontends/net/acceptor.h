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

// Takes a port's connections on a thread of its own, until it is destroyed. It closes those
// that would take one of the last descriptors that the process may have.
class Acceptor {
 public:
  // Gets each socket, which does not block.
  using Handler = std::function<void(UniqueFd)>;

  // `flag` is how a user picks another port.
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

// So many connections over a port's limit are told why. Further ones are just closed.
inline constexpr size_t kMostExcessConnections = 64;

// The refusal of one connection too many, which it also logs now and then.
std::string TooManyConnections(size_t limit);

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_NET_ACCEPTOR_H_
