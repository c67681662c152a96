#include "clients/cli/local/own_server.h"

#include <csignal>
#include <future>
#include <memory>
#include <utility>
#include <vector>

#include "clients/cli/remote/job/input_walk.h"
#include "clients/cpp/transport.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "server/config/config.h"
#include "server/config/device_setup.h"
#include "server/config/memory_limits.h"
#include "server/kserve/calls.h"
#include "server/service/inference_service.h"

namespace inferry {
namespace {

using config::Config;

absl::Status Await(const std::function<void(kserve::Done)>& start) {
  // Shared, as the waiter may wake before the other thread has let go of it.
  const auto outcome = std::make_shared<std::promise<absl::Status>>();
  std::future<absl::Status> future = outcome->get_future();
  start([outcome](const absl::Status& status) { outcome->set_value(status); });
  return future.get();
}

// Calls have no deadline: the watchdog ends a batch that hangs.
class DirectTransport final : public client::Transport {
 public:
  DirectTransport(const config::Config& config, std::unique_ptr<Metrics> metrics,
                  std::unique_ptr<Scheduler> scheduler)
      : metrics_(std::move(metrics)),
        scheduler_(std::move(scheduler)),
        repository_(config, *scheduler_, *metrics_),
        service_(repository_, *scheduler_, *metrics_, config) {
    service_.MuteFailures();
  }

  ~DirectTransport() override {
    scheduler_->Stop({});
    repository_.host_pool().CloseAndWait(kNever);
    repository_.Stop();
  }

  absl::Status Load() {
    return Await([&](kserve::Done done) { repository_.Start(std::move(done), [](bool) {}); });
  }

  absl::StatusOr<bool> IsReady(const inference::ModelReadyRequest& request, Limit) override {
    return request.name().empty()
               ? service_.IsReady()
               : service_.CheckModelReady(request.name(), request.version()).ok();
  }
  absl::Status Metadata(const inference::ModelMetadataRequest& request,
                        inference::ModelMetadataResponse& response, Limit) override {
    return kserve::ModelMetadata(service_, request, response);
  }
  absl::Status Config(const inference::ModelConfigRequest& request,
                      inference::ModelConfigResponse& response, Limit) override {
    return kserve::ModelConfig(service_, request, response);
  }
  absl::StatusOr<std::string> Status(Limit) override { return service_.StatusReport(); }

  absl::Status Infer(inference::ModelInferRequest request,
                     const std::vector<std::string_view>& contents,
                     inference::ModelInferResponse& response, Limit) override {
    kserve::Call call;
    call.raw_inputs.reserve(contents.size());
    for (const std::string_view bytes : contents)
      call.raw_inputs.push_back({AsBytes({bytes.data(), bytes.size()})});
    return Await([&](kserve::Done done) {
      kserve::Infer(service_, request, call, response, std::move(done));
    });
  }

 private:
  std::unique_ptr<Metrics> metrics_;
  std::unique_ptr<Scheduler> scheduler_;
  ModelRepository repository_;
  InferenceService service_;
};

absl::StatusOr<Config> ConfigOf(const RunOptions& options) {
  Config config;
  config.add_model()->set_path(options.model);
  if (!options.labels.empty()) config.mutable_model(0)->set_labels(options.labels);
  config.mutable_devices()->Add(options.devices.begin(), options.devices.end());
  config.set_split_cpu(options.split_cpu);
  if (options.batch_size) {
    config.set_max_batch_size(*options.batch_size);
    config.set_max_queue_items(std::max(config.max_queue_items(), 4 * *options.batch_size));
  }
  if (config::Pooling::Kind pooling{}; config::Pooling::Kind_Parse(options.pooling, &pooling))
    config.set_pooling(pooling);
  config.set_pad_multiple(options.pad_multiple);
  if (config::Padding padding{}; config::Padding_Parse(options.padding, &padding))
    config.set_padding(padding);

  const LocalOptions& local = options.local;
  config.set_cache_dir(local.cache_directory);
  config.set_build_limit_seconds(local.build_limit_seconds);
  if (Config::Transfer transfer{}; Config::Transfer_Parse(local.transfer, &transfer))
    config.set_transfer(transfer);
  SetKernelKeys(local.kernels, config);
  RETURN_IF_ERROR(CheckConfig(config));
  ShareOutMemory(config);
  return config;
}

}  // namespace

absl::StatusOr<OwnServer> StartOwnServer(const RunOptions& options) {
  ASSIGN_OR_RETURN(Config config, ConfigOf(options));
  // Its exported files would count as further models.
  if (IsTextFolder(options.model) && Catalog::Scan(config).models.contains(OwnName(options.model)))
    config.mutable_model(0)->set_name(OwnName(options.model));
  const Catalog catalog = Catalog::Scan(config);
  RETURN_IF_ERROR(catalog.trouble);
  if (catalog.models.size() != 1) {
    return InvalidArgument(Quoted(options.model), " holds ", catalog.models.size(),
                           " models; name one model's file or folder first, and then the inputs");
  }
  // As in the daemon: SIGPIPE comes from a dead worker, and SIGIO from a lease on the model's file.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGIO, SIG_IGN);
  ASSIGN_OR_RETURN(const WorkerOptions workers, MakeWorkerOptions(config));
  ASSIGN_OR_RETURN(const std::vector<DeviceSpec> devices, SetUpDevices(config, workers));
  auto metrics = std::make_unique<Metrics>(devices);
  ASSIGN_OR_RETURN(auto scheduler, Scheduler::Create(devices, workers, *metrics));
  const auto transport =
      std::make_shared<DirectTransport>(config, std::move(metrics), std::move(scheduler));
  RETURN_IF_ERROR(transport->Load());
  return OwnServer{client::Client(transport), catalog.models.begin()->first};
}

}  // namespace inferry
