#include "server/frontends/grpc/grpc_server.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <limits>
#include <map>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/synchronization/mutex.h"
#include "boost/asio/post.hpp"
#include "boost/asio/thread_pool.hpp"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "grpc/support/log.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "protos/health.grpc.pb.h"
#include "protos/inference.grpc.pb.h"
#include "scheduler/devices/discovery.h"
#include "server/frontends/grpc/call.h"
#include "server/frontends/grpc/credentials.h"
#include "server/frontends/grpc/health.h"
#include "server/frontends/grpc/reflection_limit.h"
#include "server/frontends/grpc/stream_call.h"
#include "server/frontends/net/acceptor.h"
#include "server/kserve/calls.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

namespace asio = boost::asio;
using google::protobuf::Message;
using inference::GRPCInferenceService;
using kserve::Call;
using kserve::Done;
using Methods = std::map<std::string, UnaryCall::Method, std::less<>>;

constexpr std::chrono::milliseconds kHangUpLimit(500);
// Per connection. A client queues any further calls.
constexpr int kMostConcurrentCalls = 4096;
// Threads that share the sockets wake one another, so a small machine does best with one.
constexpr size_t kCoresPerThread = 4;
constexpr size_t kMostThreads = 8;

// Keyed by the prefix of their method names.
constexpr std::pair<absl::string_view, absl::string_view> kMissingExtensions[] = {
    {"SystemSharedMemory", "system_shared_memory"},
    {"CudaSharedMemory", "cuda_shared_memory"},
    {"TraceSetting", "trace"},
    {"LogSettings", "logging"}};

template <typename Request, typename Response, typename Handler>
UnaryCall::Method Deferred(Right right, Handler handler) {
  return {right, &Request::default_instance(), &Response::default_instance(),
          // NOLINTNEXTLINE(performance-unnecessary-value-param): some handlers keep `done`.
          [handler](const Message& request, const Call& call, Message& response, Done done) {
            handler(static_cast<const Request&>(request), call, static_cast<Response&>(response),
                    std::move(done));
          }};
}

template <typename Request, typename Response>
UnaryCall::Method Immediate(const InferenceService& service,
                            absl::Status (*answer)(const InferenceService&, const Request&,
                                                   Response&)) {
  return Deferred<Request, Response>(
      Right::kUse,
      [&service, answer](const Request& request, const Call&, Response& response,
                         const Done& done) { done(answer(service, request, response)); });
}

// For a call that describes a model, which may still be on its way.
template <typename Request, typename Response>
UnaryCall::Method OnceLoaded(const InferenceService& service,
                             absl::Status (*answer)(const InferenceService&, const Request&,
                                                    Response&)) {
  return Deferred<Request, Response>(
      Right::kUse, [&service, answer](const Request& request, const Call&, Response& response,
                                      const Done& done) {
        service.repository().WhenLoaded(
            request.name(), [&, answer, done] { done(answer(service, request, response)); });
      });
}

UnaryCall::Method Blocking(UnaryCall::Method method) {
  method.may_block = true;
  return method;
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
                               response = kserve::ServerMetadata();
                               done(absl::OkStatus());
                             })},
      {"InferryStatus", Deferred<StatusRequest, StatusResponse>(
                            Right::kUse,
                            [&](const auto&, const Call&, auto& response, const Done& done) {
                              response.set_json(service.StatusReport());
                              done(absl::OkStatus());
                            })},
      {"ModelMetadata", OnceLoaded(service, kserve::ModelMetadata)},
      {"ModelConfig", OnceLoaded(service, kserve::ModelConfig)},
      {"ModelStatistics", Immediate(service, kserve::ModelStatistics)},
      {"RepositoryIndex", Blocking(Immediate(service, kserve::RepositoryIndex))},
      {"ModelInfer", Deferred<in::ModelInferRequest, in::ModelInferResponse>(
                         Right::kUse, std::bind_front(kserve::Infer, std::ref(service)))},
      {"RepositoryModelLoad",
       Deferred<in::RepositoryModelLoadRequest, in::RepositoryModelLoadResponse>(
           Right::kControl, [&](const auto& request, const Call&, auto&,
                                const Done& done) { kserve::LoadModel(service, request, done); })},
      {"RepositoryModelUnload",
       Deferred<in::RepositoryModelUnloadRequest, in::RepositoryModelUnloadResponse>(
           Right::kControl,
           [&](const auto& request, const Call&, auto&, const Done& done) {
             kserve::UnloadModel(service, request, done);
           })},
  };
}

class UnknownCall final : public GrpcCall {
 public:
  UnknownCall(CallEnvironment& environment, std::shared_ptr<GrpcWire> wire, absl::string_view name)
      : GrpcCall(environment, std::move(wire)), name_(name) {}

 private:
  void Begin() override {
    for (const auto& [start, extension] : kMissingExtensions) {
      if (absl::StartsWith(name_, start))
        return End(Annotate(kserve::Unsupported(extension), Quoted(name_)));
    }
    End(absl::UnimplementedError(
        absl::StrCat("there is no call ", Quoted(wire_->context.method()))));
  }

  std::string name_;
};

// Creates the GrpcCall for each call that has no typed handler. gRPC's callback service could do
// this, but its threads wake every second while idle, and then sleep 100 ms whatever arrives.
class Router {
 public:
  Router(CallEnvironment& environment, Health& health)
      : environment_(environment), health_(health), methods_(UnaryMethods(environment.service)) {}

  grpc::AsyncGenericService& service() { return service_; }

  // Accepts calls, one after another, until the server shuts down.
  void Await(grpc::ServerCompletionQueue& queue) {
    const auto line = std::make_shared<Line>(Line{lines_.Open()});
    // This event fires after the call's arrival, or never.
    auto* const closed = new GrpcEvent([line](bool /*ok*/) { line->call->OnClosed(); });
    line->wire->context.AsyncNotifyWhenDone(closed);
    service_.RequestCall(&line->wire->context, &line->wire->stream, &queue, &queue,
                         new GrpcEvent([this, &queue, line, closed](bool ok) {
                           if (!ok) return delete closed;
                           line->call = Start(line->wire);
                           Await(queue);
                         }));
  }

  // Call after the server's shutdown. No operation starts once this has returned.
  void WaitUntilClosed() { lines_.WaitForAll(); }

 private:
  struct Line {
    OpenCalls::Ticket ticket;
    std::shared_ptr<GrpcWire> wire = std::make_shared<GrpcWire>();
    std::shared_ptr<GrpcCall> call;
  };

  std::shared_ptr<GrpcCall> Start(const std::shared_ptr<GrpcWire>& wire) {
    const absl::string_view name = absl::StripPrefix(wire->context.method(), prefix_);
    std::shared_ptr<GrpcCall> call;
    Right right = Right::kUse;
    if (const auto method = methods_.find(name); method != methods_.end()) {
      call = std::make_shared<UnaryCall>(environment_, wire, method->second);
      right = method->second.right;
    } else if (name == "ModelStreamInfer") {
      call = std::make_shared<StreamCall>(environment_, wire);
    } else if (name == "/grpc.health.v1.Health/Watch") {
      call = std::make_shared<HealthWatch>(environment_, wire, health_);
      right = Right::kNone;
    } else {
      call = std::make_shared<UnknownCall>(environment_, wire, name);
    }
    call->Start(right);
    return call;
  }

  CallEnvironment& environment_;
  Health& health_;
  const Methods methods_;
  const std::string prefix_ = absl::StrCat("/", GRPCInferenceService::service_full_name(), "/");
  grpc::AsyncGenericService service_;
  OpenCalls lines_;
};

// Reflection lists a service only if it has a typed method. The router gets all others.
class LiveService final : public GRPCInferenceService::Service {
 public:
  LiveService() {
    const auto& methods = *inference::ServerLiveRequest::descriptor()->file()->service(0);
    for (int i = 0; i < methods.method_count(); ++i) {
      if (methods.method(i)->name() != "ServerLive") MarkMethodGeneric(i);
    }
  }

  grpc::Status ServerLive(grpc::ServerContext* /*context*/,
                          const inference::ServerLiveRequest* /*request*/,
                          inference::ServerLiveResponse* response) override {
    response->set_live(true);
    return grpc::Status::OK;
  }
};

class HealthService final
    : public grpc::health::v1::Health::WithGenericMethod_Watch<grpc::health::v1::Health::Service> {
 public:
  explicit HealthService(const Health& health) : health_(health) {}

  grpc::Status Check(grpc::ServerContext* /*context*/,
                     const grpc::health::v1::HealthCheckRequest* request,
                     Health::Response* response) override {
    response->set_status(health_.StatusOf(request->service()));
    if (response->status() != Health::Response::SERVICE_UNKNOWN) return grpc::Status::OK;
    return {grpc::StatusCode::NOT_FOUND, "there is no service " + Quoted(request->service())};
  }

 private:
  const Health& health_;
};

void HandleEvents(grpc::ServerCompletionQueue* queue) {
  pthread_setname_np(pthread_self(), "grpc");
  void* tag = nullptr;
  for (bool ok = false; queue->Next(&tag, &ok);)
    (*std::unique_ptr<GrpcEvent>(static_cast<GrpcEvent*>(tag)))(ok);
}

// gRPC's own logger would use another format and ignore the log level.
void LogFromGrpc(gpr_log_func_args* line) {
  // A client reset its connection at once, as load balancers' health checks do.
  const bool is_routine = absl::StartsWith(line->message, "Failed getpeername");
  spdlog::log(is_routine                                 ? spdlog::level::debug
              : line->severity == GPR_LOG_SEVERITY_ERROR ? spdlog::level::err
                                                         : spdlog::level::info,
              "gRPC: {}", Printable(line->message));
}

int Milliseconds(Duration duration) {
  return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(duration).count());
}

class RunningServer final : public GrpcServer {
 public:
  RunningServer(InferenceService& service, const Access& access, const ClientLimits& limits)
      : environment_{service, access, limits,
                     [this](std::function<void()> job) { asio::post(helpers_, std::move(job)); }},
        router_(environment_, health_),
        health_service_(health_),
        credentials_(MakeGrpcCredentials(access)),
        helpers_(std::clamp<size_t>(UsableCores().size() / 2, 2, kMostThreads)) {}

  ~RunningServer() override {
    acceptor_.reset();
    if (server_ == nullptr) return;
    environment_.open_calls.WaitUntil(delivery_end_);
    // Shutdown overruns its deadline while a write to a frozen client is pending.
    std::promise<void> has_shut_down;
    asio::post(helpers_, [this, done = has_shut_down.get_future()] {
      if (done.wait_for(2 * kHangUpLimit) == std::future_status::timeout)
        environment_.gate.HangUpAll();
    });
    server_->Shutdown(std::chrono::system_clock::now() + kHangUpLimit);
    router_.WaitUntilClosed();
    has_shut_down.set_value();
    for (const auto& queue : queues_) queue->Shutdown();
    for (std::thread& thread : threads_) thread.join();
    helpers_.join();
  }

  absl::Status Listen(const ListenAddress& address) {
    // Debian's Abseil enables deadlock detection, which records every lock that gRPC takes.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    gpr_set_log_function(LogFromGrpc);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    const ClientLimits& limits = environment_.limits;
    grpc::ServerBuilder builder;
    LimitReflectionStreams(builder);
    builder.SetMaxReceiveMessageSize(static_cast<int>(limits.request_bytes));
    builder.SetResourceQuota(grpc::ResourceQuota("inferry").Resize(limits.buffer_bytes));
    // gRPC would decompress a whole message before checking its size.
    builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, Milliseconds(limits.stall));
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, Milliseconds(limits.idle));
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMostConcurrentCalls);
    // By default, pings more often than every five minutes end a connection.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
    intake_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, credentials_);
    builder.RegisterService(&live_);
    builder.RegisterService(&health_service_);
    // Otherwise the typed handlers' thread wakes every 10 s.
    builder.SetSyncServerOption(grpc::ServerBuilder::CQ_TIMEOUT_MSEC,
                                std::numeric_limits<int>::max());
    builder.RegisterAsyncGenericService(&router_.service());
    queues_.resize(std::clamp<size_t>(UsableCores().size() / kCoresPerThread, 1, kMostThreads));
    for (auto& queue : queues_) queue = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (server_ == nullptr)
      return absl::UnavailableError(absl::StrCat("cannot serve gRPC on ", address.ToString()));
    for (const auto& queue : queues_) {
      router_.Await(*queue);
      threads_.emplace_back(HandleEvents, queue.get());
    }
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
  void DeliverUntil(TimePoint end) override { delivery_end_ = end; }
  void SetServing(bool serving) override { health_.SetServing(serving); }
  void StopServing() override { health_.StopServing(); }

 private:
  CallEnvironment environment_;
  Health health_;
  Router router_;
  LiveService live_;
  HealthService health_service_;

  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> intake_;
  std::vector<std::unique_ptr<grpc::ServerCompletionQueue>> queues_;
  std::unique_ptr<grpc::Server> server_;
  std::vector<std::thread> threads_;
  asio::thread_pool helpers_;
  std::unique_ptr<Acceptor> acceptor_;
  TimePoint delivery_end_;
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
