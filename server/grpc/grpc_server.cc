#include "server/grpc/grpc_server.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/synchronization/mutex.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "protos/inference.grpc.pb.h"
#include "server/grpc/call.h"
#include "server/grpc/credentials.h"
#include "server/grpc/stream_call.h"
#include "server/net/acceptor.h"

namespace inferry {
namespace {

using google::protobuf::Message;
using inference::GRPCInferenceService;
using Call = InferenceService::Call;
using Done = InferenceService::Done;
using Methods = std::map<std::string, UnaryCall::Method, std::less<>>;

constexpr std::chrono::milliseconds kHangUpLimit(500);
// On one connection. A client holds further calls back.
constexpr int kMostConcurrentCalls = 4096;

// By the start of their calls' names.
constexpr std::pair<absl::string_view, absl::string_view> kMissingExtensions[] = {
    {"SystemSharedMemory", "system_shared_memory"},
    {"CudaSharedMemory", "cuda_shared_memory"},
    {"TraceSetting", "trace"},
    {"LogSettings", "logging"}};

template <typename Request, typename Response, typename Handler>
UnaryCall::Method Deferred(Right right, Handler handler) {
  return {right, &Request::default_instance(), &Response::default_instance(),
          [handler](const Message& request, const Call& call, Message& response, Done done) {
            handler(static_cast<const Request&>(request), call, static_cast<Response&>(response),
                    std::move(done));
          }};
}

template <typename Request, typename Response>
UnaryCall::Method Immediate(const InferenceService& service,
                            absl::Status (InferenceService::*answer)(const Request&, Response&)
                                const) {
  return Deferred<Request, Response>(
      Right::kUse,
      [&service, answer](const Request& request, const Call&, Response& response,
                         const Done& done) { done((service.*answer)(request, response)); });
}

Methods UnaryMethods(InferenceService& service) {
  namespace in = inference;
  return {
      {"ServerReady", Deferred<in::ServerReadyRequest, in::ServerReadyResponse>(
                          Right::kNone,
                          [&](const auto&, const Call&, auto& response, const Done& done) {
                            response.set_ready(service.IsReady());
                            done(absl::OkStatus());
                          })},
      {"ModelReady", Deferred<in::ModelReadyRequest, in::ModelReadyResponse>(
                         Right::kUse,
                         [&](const auto& request, const Call&, auto& response, const Done& done) {
                           response.set_ready(
                               service.CheckModelReady(request.name(), request.version()).ok());
                           done(absl::OkStatus());
                         })},
      {"ServerMetadata", Deferred<in::ServerMetadataRequest, in::ServerMetadataResponse>(
                             Right::kUse,
                             [](const auto&, const Call&, auto& response, const Done& done) {
                               response = InferenceService::ServerMetadata();
                               done(absl::OkStatus());
                             })},
      {"ModelMetadata", Immediate(service, &InferenceService::ModelMetadata)},
      {"ModelConfig", Immediate(service, &InferenceService::ModelConfig)},
      {"ModelStatistics", Immediate(service, &InferenceService::ModelStatistics)},
      {"RepositoryIndex", Immediate(service, &InferenceService::RepositoryIndex)},
      {"ModelInfer", Deferred<in::ModelInferRequest, in::ModelInferResponse>(
                         Right::kUse, std::bind_front(&InferenceService::Infer, &service))},
      {"RepositoryModelLoad",
       Deferred<in::RepositoryModelLoadRequest, in::RepositoryModelLoadResponse>(
           Right::kControl, [&](const auto& request, const Call&, auto&,
                                const Done& done) { service.LoadModel(request, done); })},
      {"RepositoryModelUnload",
       Deferred<in::RepositoryModelUnloadRequest, in::RepositoryModelUnloadResponse>(
           Right::kControl, [&](const auto& request, const Call&, auto&,
                                const Done& done) { service.UnloadModel(request, done); })},
  };
}

class UnknownCall final : public GrpcCall {
 public:
  UnknownCall(CallEnvironment& environment, grpc::GenericCallbackServerContext& context,
              absl::string_view name)
      : GrpcCall(environment, context), name_(name) {}

 private:
  void Begin() override {
    for (const auto& [start, extension] : kMissingExtensions) {
      if (absl::StartsWith(name_, start))
        return End(Annotate(InferenceService::Unsupported(extension), Quoted(name_)));
    }
    End(absl::UnimplementedError(absl::StrCat("there is no call ", Quoted(context_.method()))));
  }

  std::string name_;
};

class Router final : public grpc::CallbackGenericService {
 public:
  explicit Router(CallEnvironment& environment)
      : environment_(environment), methods_(UnaryMethods(environment.service)) {}

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    const absl::string_view name = absl::StripPrefix(context->method(), prefix_);
    const auto method = methods_.find(name);
    std::shared_ptr<GrpcCall> call;
    if (method != methods_.end()) {
      call = std::make_shared<UnaryCall>(environment_, *context, method->second);
    } else if (name == "ModelStreamInfer") {
      call = std::make_shared<StreamCall>(environment_, *context);
    } else {
      call = std::make_shared<UnknownCall>(environment_, *context, name);
    }
    call->Start(method == methods_.end() ? Right::kUse : method->second.right);
    return call.get();
  }

 private:
  CallEnvironment& environment_;
  const Methods methods_;
  const std::string prefix_ = absl::StrCat("/", GRPCInferenceService::service_full_name(), "/");
};

// Reflection lists a service only if it has a typed method. The router gets all others.
class LiveService final
    : public GRPCInferenceService::WithCallbackMethod_ServerLive<GRPCInferenceService::Service> {
 public:
  LiveService() {
    const auto& methods = *inference::ServerLiveRequest::descriptor()->file()->service(0);
    for (int i = 0; i < methods.method_count(); ++i) {
      if (methods.method(i)->name() != "ServerLive") MarkMethodGeneric(i);
    }
  }

  grpc::ServerUnaryReactor* ServerLive(grpc::CallbackServerContext* context,
                                       const inference::ServerLiveRequest* /*request*/,
                                       inference::ServerLiveResponse* response) override {
    response->set_live(true);
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(grpc::Status::OK);
    return reactor;
  }
};

int Milliseconds(Duration duration) {
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(duration).count());
}

class RunningServer final : public GrpcServer {
 public:
  RunningServer(InferenceService& service, const Access& access, const ClientLimits& limits)
      : environment_{service, access, limits},
        router_(environment_),

        credentials_(MakeGrpcCredentials(access)) {}

  ~RunningServer() override {
    acceptor_.reset();
    if (server_ == nullptr) return;
    environment_.open_calls.WaitForDelivery();
    server_->Shutdown(std::chrono::system_clock::now() + kHangUpLimit);
  }

  absl::Status Listen(const ListenAddress& address) {
    // Debian's Abseil has it on, and it then records the order of every lock that gRPC takes.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    const ClientLimits& limits = environment_.limits;
    grpc::ServerBuilder builder;
    builder.SetMaxReceiveMessageSize(static_cast<int>(limits.request_bytes));
    builder.SetResourceQuota(grpc::ResourceQuota("inferry").Resize(limits.buffer_bytes));
    // gRPC would decompress a message whole before it looks at the size.
    builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, Milliseconds(limits.stall));
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, Milliseconds(limits.idle));
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMostConcurrentCalls);
    intake_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, credentials_);
    builder.RegisterService(&live_);
    builder.RegisterCallbackGenericService(&router_);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr)
      return absl::UnavailableError(absl::StrCat("cannot serve gRPC on ", address.ToString()));
    SetServing(false);
    ASSIGN_OR_RETURN(
        acceptor_, Acceptor::Start(address, "--grpc-port", [this](UniqueFd socket) {
          if (!environment_.gate.Admit(socket.get())) return;
          grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters connection;
          connection.fd = socket.release();
          intake_->HandleNewConnection(&connection);
        }));
    return absl::OkStatus();
  }

  int port() const override { return acceptor_->port(); }
  void SetServing(bool serving) override {
    server_->GetHealthCheckService()->SetServingStatus(GRPCInferenceService::service_full_name(),
                                                       serving);
    server_->GetHealthCheckService()->SetServingStatus(serving);
  }
  void StopServing() override { server_->GetHealthCheckService()->Shutdown(); }

 private:
  CallEnvironment environment_;
  Router router_;
  LiveService live_;

  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> intake_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<Acceptor> acceptor_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(InferenceService& service,
                                                              const Access& access,
                                                              const ListenAddress& address,
                                                              const ClientLimits& limits) {
  auto server = std::make_unique<RunningServer>(service, access, limits);
  RETURN_IF_ERROR(server->Listen(address));
  return server;
}

}  // namespace inferry
