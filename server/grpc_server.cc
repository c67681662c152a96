#include "server/grpc_server.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "engine/core/status_macros.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "protos/inference.grpc.pb.h"

namespace inferry {
namespace {

using Context = grpc::CallbackServerContext;
using Reactor = grpc::ServerUnaryReactor;

// How long slow clients get to read their answers at shutdown, and then to hang up.
constexpr absl::Duration kDeliveryLimit = absl::Seconds(10);
constexpr std::chrono::milliseconds kHangUpLimit(500);

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

Reactor* Reply(Context* context, const absl::Status& status) {
  Reactor* reactor = context->DefaultReactor();
  reactor->Finish(ToGrpc(status));
  return reactor;
}

// gRPC gives it by the wall clock, which may be set at any time.
TimePoint DeadlineOf(const Context& context) {
  const gpr_timespec left = gpr_convert_clock_type(context.raw_deadline(), GPR_TIMESPAN);
  constexpr int64_t kYear = int64_t{365} * 86400;
  if (left.tv_sec > kYear) return kNever;
  return Clock::now() + std::chrono::seconds(std::max<int64_t>(left.tv_sec, -kYear)) +
         Duration(left.tv_nsec);
}

class OpenCalls {
 public:
  void Add(int change) {
    const absl::MutexLock lock(&mutex_);
    count_ += change;
  }
  void WaitForNone(absl::Duration limit) {
    const absl::MutexLock lock(&mutex_);
    mutex_.AwaitWithTimeout(absl::Condition(
                                +[](int* count) { return *count == 0; }, &count_),
                            limit);
  }

 private:
  absl::Mutex mutex_;
  int count_ ABSL_GUARDED_BY(mutex_) = 0;
};

// Counts as open until its answer has been written. gRPC owns it.
class InferCall final : public Reactor {
 public:
  InferCall(InferenceService& service, OpenCalls& calls, const Context& context,
            const inference::ModelInferRequest& request, inference::ModelInferResponse& response)
      : service_(service),
        calls_(calls),
        call_{DeadlineOf(context), std::make_shared<std::atomic<bool>>()} {
    calls_.Add(1);
    service_.Infer(request, call_, response,
                   [this](const absl::Status& status) { Finish(ToGrpc(status)); });
  }

  // Also when the deadline passes or the connection is lost.
  void OnCancel() override { service_.Cancel(call_); }

  void OnDone() override {
    calls_.Add(-1);
    delete this;
  }

 private:
  InferenceService& service_;
  OpenCalls& calls_;
  InferenceService::Call call_;
};

class Handlers final : public inference::GRPCInferenceService::CallbackService {
 public:
  Handlers(InferenceService& service, OpenCalls& calls) : service_(service), calls_(calls) {}

  Reactor* ServerLive(Context* context, const inference::ServerLiveRequest* /*request*/,
                      inference::ServerLiveResponse* response) override {
    response->set_live(true);
    return Reply(context, absl::OkStatus());
  }
  Reactor* ServerReady(Context* context, const inference::ServerReadyRequest* /*request*/,
                       inference::ServerReadyResponse* response) override {
    response->set_ready(service_.IsReady());
    return Reply(context, absl::OkStatus());
  }
  Reactor* ModelReady(Context* context, const inference::ModelReadyRequest* request,
                      inference::ModelReadyResponse* response) override {
    response->set_ready(service_.IsModelReady(request->name(), request->version()));
    return Reply(context, absl::OkStatus());
  }
  Reactor* ServerMetadata(Context* context, const inference::ServerMetadataRequest* /*request*/,
                          inference::ServerMetadataResponse* response) override {
    *response = InferenceService::ServerMetadata();
    return Reply(context, absl::OkStatus());
  }
  Reactor* ModelMetadata(Context* context, const inference::ModelMetadataRequest* request,
                         inference::ModelMetadataResponse* response) override {
    return Reply(context, service_.ModelMetadata(*request, *response));
  }
  Reactor* ModelConfig(Context* context, const inference::ModelConfigRequest* request,
                       inference::ModelConfigResponse* response) override {
    return Reply(context, service_.ModelConfig(*request, *response));
  }
  Reactor* ModelStatistics(Context* context, const inference::ModelStatisticsRequest* request,
                           inference::ModelStatisticsResponse* response) override {
    return Reply(context, service_.ModelStatistics(*request, *response));
  }
  Reactor* ModelInfer(Context* context, const inference::ModelInferRequest* request,
                      inference::ModelInferResponse* response) override {
    return new InferCall(service_, calls_, *context, *request, *response);
  }

 private:
  InferenceService& service_;
  OpenCalls& calls_;
};

class RunningServer final : public GrpcServer {
 public:
  RunningServer(InferenceService& service, const ListenAddress& address, const Limits& limits)
      : handlers_(service, calls_) {
    // Debian's Abseil has it on, and it then records the order of every lock that gRPC takes.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    // Otherwise a second daemon would quietly share the port.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.SetMaxReceiveMessageSize(limits.max_request_bytes);
    builder.SetResourceQuota(grpc::ResourceQuota("inferry").Resize(limits.buffer_bytes));
    builder.AddListeningPort(address.ToString(), grpc::InsecureServerCredentials(), &port_);
    builder.RegisterService(&handlers_);
    server_ = builder.BuildAndStart();
    if (server_ != nullptr) SetServing(false);
  }

  ~RunningServer() override {
    if (server_ == nullptr) return;
    calls_.WaitForNone(kDeliveryLimit);
    server_->Shutdown(std::chrono::system_clock::now() + kHangUpLimit);
  }

  bool started() const { return server_ != nullptr; }
  int port() const override { return port_; }

  void SetServing(bool serving) override {
    server_->GetHealthCheckService()->SetServingStatus(
        inference::GRPCInferenceService::service_full_name(), serving);
    server_->GetHealthCheckService()->SetServingStatus(serving);
  }
  void StopServing() override { server_->GetHealthCheckService()->Shutdown(); }

 private:
  OpenCalls calls_;
  Handlers handlers_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(InferenceService& service,
                                                              const ListenAddress& address,
                                                              const Limits& limits) {
  RETURN_IF_ERROR(address.CheckFree("--grpc-port"));
  auto server = std::make_unique<RunningServer>(service, address, limits);
  if (!server->started())
    return absl::UnavailableError(absl::StrCat("cannot serve gRPC on ", address.ToString()));
  return server;
}

}  // namespace inferry
