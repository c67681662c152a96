#include "server/frontends/grpc/connection_gate.h"

#include <fcntl.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "engine/base/file.h"
#include "server/frontends/net/acceptor.h"

namespace inferry {
namespace {

ino_t InodeOf(int fd) {
  struct stat info = {};
  return fstat(fd, &info) == 0 && S_ISSOCK(info.st_mode) ? info.st_ino : 0;
}

// Turns "ipv6:%5B::1%5D:4711" into "::1:4711".
std::string Plain(const std::string& address) {
  return absl::StrReplaceAll(
      address, {{"ipv4:", ""}, {"ipv6:", ""}, {"%5B", ""}, {"%5D", ""}, {"::ffff:", ""}});
}

std::string PeerOf(int socket) {
  sockaddr_storage address = {};
  socklen_t size = sizeof(address);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getpeername(socket, reinterpret_cast<sockaddr*>(&address), &size);
  getnameinfo(reinterpret_cast<sockaddr*>(&address), size, host.data(), host.size(), port.data(),
              port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  return Plain(absl::StrCat(host.data(), ":", port.data()));
}

}  // namespace

bool ConnectionGate::Socket::IsOpen() const { return InodeOf(fd) == inode; }

void ConnectionGate::Socket::HangUpIf(const std::string& peer) const {
  // gRPC may close `fd` at any time, so work on a duplicate.
  const UniqueFd copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (InodeOf(copy.get()) != inode || (!peer.empty() && PeerOf(copy.get()) != peer)) return;
  const linger discard = {.l_onoff = 1, .l_linger = 0};
  setsockopt(copy.get(), SOL_SOCKET, SO_LINGER, &discard, sizeof(discard));
  shutdown(copy.get(), SHUT_RDWR);
}

void ConnectionGate::HangUp(const std::string& peer) {
  const std::lock_guard lock(mutex_);
  for (const auto& [fd, socket] : admitted_) socket.HangUpIf(Plain(peer));
}

void ConnectionGate::HangUpAll() { HangUp(""); }

bool ConnectionGate::Admit(int socket) {
  const std::lock_guard lock(mutex_);
  std::erase_if(excess_, [](const auto& entry) { return !entry.second.IsOpen(); });
  if (HasRoom()) {
    admitted_[socket] = {socket, InodeOf(socket)};
    return true;
  }
  TooManyConnections(limit_);
  return excess_.size() < kMostExcessConnections &&
         excess_.emplace(PeerOf(socket), Socket{socket, InodeOf(socket)}).second;
}

absl::Status ConnectionGate::Check(absl::FunctionRef<std::string()> peer) {
  const std::lock_guard lock(mutex_);
  const auto found = excess_.empty() ? excess_.end() : excess_.find(Plain(peer()));
  if (found == excess_.end()) return absl::OkStatus();
  if (!HasRoom()) return absl::UnavailableError(TooManyConnections(limit_));
  admitted_[found->second.fd] = found->second;
  excess_.erase(found);
  return absl::OkStatus();
}

bool ConnectionGate::HasRoom() {
  if (admitted_.size() >= limit_)
    std::erase_if(admitted_, [](const auto& entry) { return !entry.second.IsOpen(); });
  return admitted_.size() < limit_;
}

}  // namespace inferry
