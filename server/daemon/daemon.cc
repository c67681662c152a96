#include "server/daemon/daemon.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "scheduler/scheduler.h"
#include "server/config/config.h"
#include "server/config/device_setup.h"
#include "server/config/memory_limits.h"
#include "server/daemon/process_limits.h"
#include "server/daemon/status_line.h"
#include "server/daemon/systemd_notifier.h"
#include "server/frontends/grpc/grpc_server.h"
#include "server/frontends/http/http_server.h"
#include "server/frontends/net/listen_address.h"
#include "server/frontends/security/access.h"
#include "server/metrics/metrics.h"
#include "server/repository/model_repository.h"
#include "server/service/heap_trimmer.h"
#include "server/service/inference_service.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

using config::Config;

// Bounds on the time for clients to read answers after the last batch, whatever grace is left.
constexpr std::chrono::seconds kShortestDelivery(1);
constexpr std::chrono::seconds kLongestDelivery(10);
constexpr int64_t kDaemonBytes = int64_t{20} << 20;  // With no request.

// Threads inherit the mask, so these signals stay pending until AwaitSignal.
sigset_t BlockSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGIO, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

// Returns the signal, or 0 once `limit` has passed.
int AwaitSignal(const sigset_t& signals, std::optional<Duration> limit) {
  const timespec timeout = absl::ToTimespec(absl::FromChrono(limit.value_or(Duration())));
  return std::max(sigtimedwait(&signals, nullptr, limit ? &timeout : nullptr), 0);
}

// CANCELLED on SIGTERM or SIGINT, since a driver may take minutes to answer.
absl::StatusOr<std::vector<DeviceSpec>> SetUpDevicesUntilSignal(const Config& config,
                                                                const WorkerOptions& options,
                                                                sigset_t signals) {
  sigdelset(&signals, SIGHUP);
  const UniqueFd pending(signalfd(-1, &signals, SFD_CLOEXEC));
  return SetUpDevices(config, options, pending.get());
}

// ChooseDetector logs its choice.
void AnnounceDetector(InferenceService& service) {
  const absl::StatusOr<std::string> name = service.ChooseDetector();
  if (name.ok() && absl::IsNotFound(service.CheckModelReady(*name, "")))
    spdlog::warn("default_detector names {}, which the repository does not have", Quoted(*name));
}

void Reload(Access& access, ModelRepository& repository, SystemdNotifier& systemd) {
  systemd.BeginLoading();
  spdlog::info("reading certificates, tokens and models again");
  if (const absl::Status status = access.Read(); !status.ok())
    spdlog::error("{}; what was read before stays in use", std::string(status.message()));
  repository.Rescan([&systemd](const absl::Status& status) {
    if (!absl::IsCancelled(status)) spdlog::info("reloaded");
    systemd.EndLoading();
  });
}

}  // namespace

absl::Status RunDaemon(Config config, const std::filesystem::path& config_path) {
  sigset_t signals = BlockSignals();
  const std::string config_text = ReadFile(config_path).value_or("");
  SystemdNotifier systemd;
  systemd.SetStatus("Looking for devices");
  RETURN_IF_ERROR(FitToProcessLimits(config));
  ShareOutMemory(config);
  TuneHeapForRequests(int64_t{config.memory_limit_mb()} << 20);
  spdlog::info("the memory limit is {} MiB, and a request may have {} MiB",
               config.memory_limit_mb(), config.max_request_mb());
  ASSIGN_OR_RETURN(const ListenAddress host, ListenAddress::Resolve(config.listen()));
  // The metrics need no token, so they listen on IPv6 only if metrics_listen asks for it.
  ASSIGN_OR_RETURN(const ListenAddress metrics_host,
                   config.has_metrics_listen() ? ListenAddress::Resolve(config.metrics_listen())
                                               : host.AsIpv4());
  Access access(config, host.IsLoopback());
  RETURN_IF_ERROR(access.Read());
  ASSIGN_OR_RETURN(const WorkerOptions worker_options, MakeWorkerOptions(config));
  const auto found = SetUpDevicesUntilSignal(config, worker_options, signals);
  if (!found.ok()) return absl::IsCancelled(found.status()) ? absl::OkStatus() : found.status();
  const std::vector<DeviceSpec>& devices = *found;

  // gRPC does not say what it holds, and a flood takes it to nearly twice its quota.
  const MemoryClaim own_memory(worker_options.memory, MemoryClaim::kResident);
  own_memory.Set(kDaemonBytes + std::min(int64_t{config.grpc_buffer_mb()} << 21,
                                         worker_options.memory->limit() / 6));
  Metrics metrics(devices, worker_options.memory);
  ASSIGN_OR_RETURN(const auto scheduler, Scheduler::Create(devices, worker_options, metrics));
  ModelRepository repository(config, *scheduler, metrics);
  InferenceService service(repository, *scheduler, metrics, config);
  ASSIGN_OR_RETURN(
      const auto metrics_server,
      HttpServer::StartForMetrics(service, access, metrics_host.WithPort(config.metrics_port()),
                                  HttpLimitsOf(config), [&] { return metrics.Page(); }));
  ASSIGN_OR_RETURN(
      const auto grpc,
      GrpcServer::Start(service, access, host.WithPort(config.grpc_port()), GrpcLimitsOf(config)));
  ASSIGN_OR_RETURN(
      const auto http,
      HttpServer::Start(service, access, host.WithPort(config.http_port()), HttpLimitsOf(config)));
  spdlog::info("gRPC on {}, metrics on http://{}/metrics", host.WithPort(grpc->port()).ToString(),
               metrics_host.WithPort(metrics_server->port()).ToString());
  spdlog::info("HTTP on http{}://{}", config.has_tls_cert() ? "s" : "",
               host.WithPort(http->port()).ToString());
  access.LogWarnings();

  const auto report_status = [&] {
    systemd.SetStatus(StatusLine(repository.table(), devices, metrics.DevicesDown()));
  };
  absl::Status loaded;
  repository.Start(
      [&](const absl::Status& status) {
        loaded = status;
        if (!status.ok()) {
          kill(getpid(), SIGTERM);
          return;
        }
        if (repository.IsReady()) {
          AnnounceDetector(service);
          spdlog::info("ready");
        } else {
          spdlog::warn("no model could be loaded; mend the repository and send SIGHUP");
        }
        // Report ready even with broken models: a restart would not fix them, but a reload can.
        report_status();
        systemd.EndLoading();
      },
      [&](bool ready) { grpc->SetServing(ready); });

  int signal = 0;
  for (uint64_t rounds = 0; signal != SIGTERM && signal != SIGINT;) {
    if (systemd.period()) {
      if (const uint64_t now = scheduler->CountRounds(); std::exchange(rounds, now) != now)
        systemd.Beat();
      report_status();
    }
    signal = AwaitSignal(signals, systemd.period());
    if (signal != SIGHUP) continue;
    if (ReadFile(config_path).value_or("") != config_text)
      spdlog::warn("{} has changed, which takes a restart", Quoted(config_path.string()));
    Reload(access, repository, systemd);
  }

  spdlog::info("shutting down");
  sigdelset(&signals, SIGTERM);
  sigdelset(&signals, SIGHUP);
  // A second Ctrl-C exits at once, even if a shell started the daemon with SIGINT ignored.
  std::signal(SIGINT, SIG_DFL);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  // A daemon that is not ready gets no traffic, so it skips the delay.
  const Duration delay = FromSeconds(service.IsReady() ? config.shutdown_delay_seconds() : 0);
  systemd.Stopping(delay + FromSeconds(config.shutdown_grace_seconds()));
  service.AnnounceShutdown();
  grpc->StopServing();
  std::this_thread::sleep_for(delay);
  const TimePoint end = Clock::now() + FromSeconds(config.shutdown_grace_seconds());
  repository.ensembles().CloseAndWait(end);
  // Host stages feed the scheduler, and then postprocess its last answers.
  repository.host_pool().CloseAndWait(end);
  scheduler->Stop(std::max<Duration>(end - Clock::now(), {}));
  repository.host_pool().CloseAndWait(kNever);
  repository.Stop();
  const TimePoint now = Clock::now();
  const TimePoint delivery_end = std::clamp(end, now + kShortestDelivery, now + kLongestDelivery);
  for (HttpServer* server : {http.get(), metrics_server.get()}) server->DeliverUntil(delivery_end);
  grpc->DeliverUntil(delivery_end);
  return absl::IsCancelled(loaded) ? absl::OkStatus() : loaded;
}

}  // namespace inferry
