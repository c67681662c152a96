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

// Keeps gRPC, which has no such limit, to a number of connections. A few more are let in, and their
// calls refused until there is room: told with GOAWAY, a client would reconnect without a pause.
// Thread-safe.
class ConnectionGate {
 public:
  explicit ConnectionGate(size_t limit) : limit_(limit) {}

  // Whether gRPC may have the socket.
  bool Admit(int socket);
  // For each call. `peer` gives the client's address as gRPC writes it.
  absl::Status Check(absl::FunctionRef<std::string()> peer);

  // Resets connections. Nothing else ends a write to a client that has stopped reading its socket.
  void HangUp(const std::string& peer);
  void HangUpAll();

 private:
  // gRPC does not say when it closes a socket, but its number then stands for no or another inode.
  struct Socket {
    int fd;
    ino_t inode;

    bool IsOpen() const;
    // An empty `peer` stands for any.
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
