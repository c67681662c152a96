#include "server/frontends/net/acceptor.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <string>
#include <utility>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "scheduler/api/clock.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

// For starting workers, loading models and notifying systemd.
constexpr rlim_t kSpareFiles = 32;

void WarnNowAndThen(const std::string& message) {
  static std::atomic<TimePoint> quiet_until{TimePoint()};
  if (Clock::now() < quiet_until.load()) return;
  quiet_until = Clock::now() + std::chrono::seconds(10);
  spdlog::warn("{}", message);
}

// Linux hands out the lowest free descriptor, so this keeps the highest ones from clients.
bool LeavesSpareFiles(const UniqueFd& connection) {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (static_cast<rlim_t>(connection.get()) + kSpareFiles < limit.rlim_cur) return true;
  WarnNowAndThen(
      absl::StrCat("refusing a client: the process has nearly all of the ", limit.rlim_cur,
                   " open files that it may have; raise that with ulimit -n or LimitNOFILE"));
  return false;
}

}  // namespace

Acceptor::Acceptor(UniqueFd socket, Handler handler)
    : socket_(std::move(socket)), handler_(std::move(handler)), thread_(&Acceptor::Loop, this) {}

absl::StatusOr<std::unique_ptr<Acceptor>> Acceptor::Start(const ListenAddress& address,
                                                          absl::string_view flag, Handler handler) {
  ASSIGN_OR_RETURN(UniqueFd socket, address.Listen(flag));
  return absl::WrapUnique(new Acceptor(std::move(socket), std::move(handler)));
}

Acceptor::~Acceptor() {
  stopping_ = true;
  shutdown(socket_.get(), SHUT_RDWR);  // Wakes the poll; accept then fails with EINVAL.
  thread_.join();
}

int Acceptor::port() const {
  sockaddr_in6 address = {};  // IPv4 has its port in the same place.
  socklen_t size = sizeof(address);
  getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

void Acceptor::Loop() {
  // The flag is needed: with no descriptor left, accept fails before it sees the shutdown.
  while (!stopping_) {
    UniqueFd connection(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (connection.valid()) {
      if (!LeavesSpareFiles(connection)) continue;
      const int on = 1;
      setsockopt(connection.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
      setsockopt(connection.get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
      handler_(std::move(connection));
    } else if (errno == EINVAL) {
      return;
    } else if (errno == EAGAIN) {
      pollfd watched = {socket_.get(), POLLIN, 0};
      poll(&watched, 1, -1);
    } else if (errno != ECONNABORTED && errno != EINTR) {
      WarnNowAndThen(std::string(ErrnoError("cannot accept a connection").message()));
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
  }
}

std::string TooManyConnections(size_t limit) {
  std::string message = absl::StrCat(
      "the port has ", limit,
      " connections, which is all that max_connections allows, or for the metrics a fixed limit");
  WarnNowAndThen("refusing a client: " + message);
  return message;
}

}  // namespace inferry
