#include "server/daemon.h"

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdint>
#include <future>
#include <iostream>
#include <memory>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "prometheus/exposer.h"
#include "scheduler/discovery.h"
#include "scheduler/scheduler.h"
#include "scheduler/worker_process.h"
#include "server/config.h"
#include "server/grpc_server.h"
#include "server/inference_service.h"
#include "server/listen_address.h"
#include "server/metrics.h"
#include "server/model_repository.h"
#include "spdlog/sinks/stdout_color_sinks.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

using config::Config;

void SetUpLogging(Config::LogLevel level) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("inferryd"));
  spdlog::set_pattern("%Y-%m-%d %T.%e %^%l%$ %v");
  spdlog::set_level(spdlog::level::from_str(Config::LogLevel_Name(level)));
}

// Threads inherit the mask, so the signals wait for sigwait.
sigset_t BlockSignals() {
  std::signal(SIGPIPE, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

absl::StatusOr<WorkerOptions> MakeWorkerOptions(const Config& config) {
  WorkerOptions options{.program = DefaultWorkerProgram(),
                        .cache_directory = config.cache_dir().empty()
                                               ? DefaultCacheDirectory()
                                               : std::filesystem::path(config.cache_dir()),
                        .transfer = config.transfer() == Config::map    ? TransferMode::kMap
                                    : config.transfer() == Config::copy ? TransferMode::kCopy
                                                                        : TransferMode::kAuto,
                        .limits = TimeLimitsOf(config)};
  std::error_code error;
  std::filesystem::create_directories(options.cache_directory, error);
  if (error || access(options.cache_directory.c_str(), W_OK) != 0) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot write to the cache folder ", Quoted(options.cache_directory.string()),
                     error ? ": " + error.message() : "", "; name another with --cache-dir"));
  }
  return options;
}

absl::StatusOr<std::vector<DeviceSpec>> ChooseDevices(const Config& config,
                                                      const WorkerOptions& options) {
  ASSIGN_OR_RETURN(std::vector<DeviceSpec> devices, DiscoverDevices(options));
  ASSIGN_OR_RETURN(devices, SelectDevices(devices, std::vector(config.devices().begin(),
                                                               config.devices().end())));
  return SplitCpus(devices, config.split_cpu(), UsableCores());
}

// Returns the port. The server stays until the process ends, since stopping it takes up to 2 s.
absl::StatusOr<int> ExposeMetrics(const ListenAddress& address, const Metrics& metrics) {
  RETURN_IF_ERROR(address.CheckFree("--metrics-port"));
  try {
    static auto* const exposer = new prometheus::Exposer(address.ToString());
    exposer->RegisterCollectable(metrics.registry());
    return exposer->GetListeningPorts().at(0);
  } catch (const std::exception& error) {
    return absl::UnavailableError(
        absl::StrCat("cannot serve metrics on ", address.ToString(), ": ", error.what()));
  }
}

}  // namespace

absl::Status RunDaemon(const Config& config) {
  sigset_t signals = BlockSignals();
  SetUpLogging(config.log_level());
  ASSIGN_OR_RETURN(const std::vector<ModelSettings> settings, ListModels(config));
  ASSIGN_OR_RETURN(const ListenAddress host, ListenAddress::Resolve(config.listen()));
  ASSIGN_OR_RETURN(const WorkerOptions worker_options, MakeWorkerOptions(config));
  ASSIGN_OR_RETURN(const std::vector<DeviceSpec> devices, ChooseDevices(config, worker_options));

  Metrics metrics(devices);
  ModelRepository repository(settings, metrics);
  ASSIGN_OR_RETURN(const auto scheduler, Scheduler::Create(devices, worker_options, metrics));
  InferenceService service(repository, *scheduler);
  ASSIGN_OR_RETURN(const int metrics_port,
                   ExposeMetrics(host.WithPort(config.metrics_port()), metrics));
  const GrpcServer::Limits limits = {
      config.max_request_mb() << 20,
      static_cast<size_t>(std::min<int64_t>(int64_t{GrpcBufferMb(config)} << 20, PTRDIFF_MAX))};
  ASSIGN_OR_RETURN(const auto grpc,
                   GrpcServer::Start(service, host.WithPort(config.grpc_port()), limits));
  spdlog::info("gRPC on {}, metrics on http://{}/metrics", host.WithPort(grpc->port()).ToString(),
               host.WithPort(metrics_port).ToString());
  if (!host.IsLoopback())
    spdlog::warn("listening beyond this machine, with no encryption and no authentication");

  // On a thread of its own, so that a signal can cut a long compilation short.
  std::future<absl::Status> loading = std::async(std::launch::async, [&] {
    absl::Status status = repository.LoadAll(*scheduler);
    if (status.ok()) {
      grpc->SetServing(true);
      scheduler->WatchReadiness([&](bool ready) { grpc->SetServing(ready); });
      spdlog::info("ready");
    } else {
      kill(getpid(), SIGTERM);
    }
    return status;
  });

  int signal = 0;
  sigwait(&signals, &signal);
  spdlog::info("shutting down");
  sigdelset(&signals, SIGTERM);
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);  // A second Ctrl-C ends it at once.
  grpc->StopServing();
  scheduler->Stop(FromSeconds(config.shutdown_grace_seconds()));
  const absl::Status loaded = loading.get();
  return absl::IsCancelled(loaded) ? absl::OkStatus() : loaded;
}

absl::Status CheckDaemon(const Config& config) {
  RETURN_IF_ERROR(ListenAddress::Resolve(config.listen()).status());
  RETURN_IF_ERROR(
      SplitCpus({{.info = {.is_cpu = true}}}, config.split_cpu(), UsableCores()).status());
  ASSIGN_OR_RETURN(const std::vector<ModelSettings> models, ListModels(config));
  for (const ModelSettings& model : models) {
    RETURN_IF_ERROR(OpenRegularFile(model.path).status());
    std::cout << "model " << model.name << ": " << Printable(model.path.string()) << "\n";
  }
  std::cout << "the settings are valid\n";
  return absl::OkStatus();
}

}  // namespace inferry
