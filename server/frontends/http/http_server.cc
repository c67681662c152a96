#include "server/frontends/http/http_server.h"

#include <algorithm>
#include <exception>
#include <thread>
#include <utility>

#include "boost/asio/executor_work_guard.hpp"
#include "boost/asio/io_context.hpp"
#include "boost/asio/post.hpp"
#include "boost/asio/steady_timer.hpp"
#include "boost/asio/thread_pool.hpp"
#include "engine/base/status_macros.h"
#include "scheduler/devices/discovery.h"
#include "server/frontends/http/connection.h"
#include "server/frontends/http/routes.h"
#include "server/frontends/net/acceptor.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

namespace asio = boost::asio;

constexpr size_t kMostScrapers = 32;

class RunningServer final : public HttpServer {
 public:
  RunningServer(InferenceService& service, const Access& access, BrowserGuard guard,
                const ClientLimits& limits)
      : routes_(service, access, std::move(guard), limits.request_bytes, ToHelpers()),
        environment_{routes_, access, limits},
        helpers_(std::clamp<size_t>(UsableCores().size() / 2, 2, 8)),
        thread_(&RunningServer::Loop, this) {}

  RunningServer(InferenceService& service, const Access& access, BrowserGuard guard,
                const ClientLimits& limits, std::function<std::string()> metrics_page)
      : routes_(service, access, std::move(guard), ToHelpers(), std::move(metrics_page)),
        environment_{routes_, access, limits, /*may_use_tls=*/false},
        helpers_(1),
        thread_(&RunningServer::Loop, this) {}

  ~RunningServer() override {
    acceptor_.reset();
    environment_.open_calls.WaitUntil(delivery_end_);
    sockets_.stop();
    thread_.join();
    helpers_.join();
  }

  absl::Status Listen(const ListenAddress& address, absl::string_view flag) {
    // Asio opens descriptors of its own with the first timer or socket, and throws if it cannot.
    const asio::steady_timer first(sockets_);
    ASSIGN_OR_RETURN(acceptor_, Acceptor::Start(address, flag, [this](UniqueFd socket) {
                       ServeHttpConnection(sockets_, environment_, std::move(socket));
                     }));
    return absl::OkStatus();
  }

  int port() const override { return acceptor_->port(); }
  void DeliverUntil(TimePoint end) override { delivery_end_ = end; }

 private:
  Offload ToHelpers() {
    return [this](std::function<void()> job) { asio::post(helpers_, std::move(job)); };
  }

  void Loop() {
    const auto work = asio::make_work_guard(sockets_);
    while (!sockets_.stopped()) {
      try {
        sockets_.run();
      } catch (const std::exception& error) {
        spdlog::error("an HTTP connection is closed: {}", error.what());
      }
    }
  }

  HttpRoutes routes_;
  HttpEnvironment environment_;
  asio::io_context sockets_{1};
  asio::thread_pool helpers_;
  std::thread thread_;
  std::unique_ptr<Acceptor> acceptor_;
  TimePoint delivery_end_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(InferenceService& service,
                                                              const Access& access,
                                                              const ListenAddress& address,
                                                              const ClientLimits& limits) {
  auto server = std::make_unique<RunningServer>(
      service, access, BrowserGuard::ForHttp(access.config(), address), limits);
  RETURN_IF_ERROR(server->Listen(address, "--http-port"));
  return server;
}

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::StartForMetrics(
    InferenceService& service, const Access& access, const ListenAddress& address,
    ClientLimits limits, std::function<std::string()> page) {
  limits.request_bytes = 0;
  limits.connections = kMostScrapers;
  limits.idle = std::min(limits.idle, limits.stall);  // Idle sockets could lock scrapers out.
  auto server = std::make_unique<RunningServer>(
      service, access, BrowserGuard::ForMetrics(access.config(), address), limits, std::move(page));
  RETURN_IF_ERROR(server->Listen(address, "--metrics-port"));
  return server;
}

}  // namespace inferry
