#include "server/frontends/grpc/reflection_limit.h"

#include <atomic>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "grpc/grpc.h"
#include "grpcpp/support/server_interceptor.h"

namespace inferry {
namespace {

using grpc::experimental::ServerInterceptorFactoryInterface;
using grpc::experimental::ServerRpcInfo;

constexpr int kMostStreams = 32;

class CountedStream final : public grpc::experimental::Interceptor {
 public:
  CountedStream(ServerRpcInfo& call, std::atomic<int>& open)
      : call_(call), open_(open), is_refused_(++open > kMostStreams) {}
  ~CountedStream() override { --open_; }

  void Intercept(grpc::experimental::InterceptorBatchMethods* methods) override {
    using Point = grpc::experimental::InterceptionHookPoints;
    if (is_refused_ && methods->QueryInterceptionHookPoint(Point::POST_RECV_INITIAL_METADATA)) {
      const std::string reason = absl::StrCat("the limit of ", kMostStreams,
                                              " open reflection streams is reached; close some");
      grpc_call_cancel_with_status(call_.server_context()->c_call(), GRPC_STATUS_RESOURCE_EXHAUSTED,
                                   reason.c_str(), nullptr);
    }
    methods->Proceed();
  }

 private:
  ServerRpcInfo& call_;
  std::atomic<int>& open_;
  const bool is_refused_;
};

class StreamCounter final : public ServerInterceptorFactoryInterface {
 public:
  // gRPC owns the result. Null leaves the call alone.
  grpc::experimental::Interceptor* CreateServerInterceptor(ServerRpcInfo* call) override {
    const bool is_reflection = absl::StartsWith(call->method(), "/grpc.reflection.");
    return is_reflection ? new CountedStream(*call, open_) : nullptr;
  }

 private:
  std::atomic<int> open_ = 0;
};

}  // namespace

void LimitReflectionStreams(grpc::ServerBuilder& builder) {
  std::vector<std::unique_ptr<ServerInterceptorFactoryInterface>> factories;
  factories.push_back(std::make_unique<StreamCounter>());
  builder.experimental().SetInterceptorCreators(std::move(factories));
}

}  // namespace inferry
