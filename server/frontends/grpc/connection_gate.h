#ifndef INFERRY_SERVER_FRONTENDS_GRPC_CONNECTION_GATE_H_
#define INFERRY_SERVER_FRONTENDS_GRPC_CONNECTION_GATE_H_

#include <sys/types.h>

#include <cstddef>
#include <map>
#include <mutex>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace inferry {

// Limits the number of connections, which gRPC cannot do. A few excess ones are let in, and their
// calls are refused until there is room: after a GOAWAY, a client would reconnect at once.
// Thread-safe.
class ConnectionGate {
 public:
  explicit ConnectionGate(size_t limit) : limit_(limit) {}

  // Returns whether to hand the socket to gRPC.
  bool Admit(int socket);
  // Refuses a call on an excess connection. `peer` returns the client's address in gRPC's form.
  absl::Status Check(absl::FunctionRef<std::string()> peer);

  // Resets connections. Nothing else ends a write to a client that has stopped reading its socket.
  void HangUp(const std::string& peer);
  void HangUpAll();

 private:
  // gRPC does not report closing a socket, so the inode shows whether `fd` still refers to it.
  struct Socket {
    int fd;
    ino_t inode;

    bool IsOpen() const;
    // An empty `peer` matches any.
    void HangUpIf(const std::string& peer) const;
  };

  bool HasRoom();

  const size_t limit_;
  std::mutex mutex_;  // Guards the rest.
  std::map<int, Socket> admitted_;
  std::map<std::string, Socket> excess_;  // By address.
};

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_GRPC_CONNECTION_GATE_H_
