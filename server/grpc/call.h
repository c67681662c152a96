#ifndef INFERRY_SERVER_GRPC_CALL_H_
#define INFERRY_SERVER_GRPC_CALL_H_

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "google/protobuf/message.h"
#include "grpcpp/generic/async_generic_service.h"
#include "server/client_limits.h"
#include "server/grpc/connection_gate.h"
#include "server/inference_service.h"
#include "server/net/open_calls.h"
#include "server/security/access.h"

namespace inferry {

class GrpcCall;

// Ends calls whose message, in either direction, has been under way for too long. Thread-safe.
class TransferWatch {
 public:
  explicit TransferWatch(Duration limit) : limit_(limit), thread_(&TransferWatch::Loop, this) {}
  ~TransferWatch();

  void Begin(const std::shared_ptr<GrpcCall>& call);
  void End(const GrpcCall* call);

 private:
  struct Transfer {
    std::weak_ptr<GrpcCall> call;
    TimePoint end;
  };

  void Loop();

  const Duration limit_;
  std::mutex mutex_;  // Guards the next three.
  std::map<const GrpcCall*, Transfer> transfers_;
  TimePoint next_look_ = kNever;
  bool stopping_ = false;
  std::condition_variable changed_;
  std::thread thread_;
};

// What all calls share. It outlives them.
struct CallEnvironment {
  InferenceService& service;
  const Access& access;
  ClientLimits limits;
  ConnectionGate gate{limits.connections};
  OpenCalls open_calls;
  TransferWatch watch{limits.message};
};

// A call that reads its own messages. gRPC's typed handlers get a message only once it is whole and
// decompressed, which is too late for a token, a size or a slow sender to be refused.
class GrpcCall : public grpc::ServerGenericBidiReactor,
                 public std::enable_shared_from_this<GrpcCall> {
 public:
  GrpcCall(CallEnvironment& environment, grpc::GenericCallbackServerContext& context)
      : environment_(environment), context_(context) {}

  // Reads the first message if the caller has the right. The call then keeps itself alive.
  void Start(Right right);
  void OnTooSlow();
  void OnDone() final;

 protected:
  virtual void Begin() = 0;

  absl::Status CheckRight(Right right) const;
  std::string Metadata(const char* key) const;
  TimePoint Deadline() const;
  // Empties `received_`.
  absl::Status Parse(google::protobuf::Message& message);
  // Fills `sending_`.
  absl::Status Serialize(const google::protobuf::Message& message);
  // These need the lock, and only the first has an effect.
  void End(const absl::Status& status);
  void SendAndEnd();

  CallEnvironment& environment_;
  grpc::GenericCallbackServerContext& context_;  // Until the call is done.
  // gRPC does not promise that starting an operation runs no reaction.
  std::recursive_mutex mutex_;
  bool has_ended_ = false;
  bool is_sending_ = false;
  grpc::ByteBuffer received_;
  grpc::ByteBuffer sending_;

 private:
  std::shared_ptr<GrpcCall> self_;
};

// One request and one response.
class UnaryCall final : public GrpcCall {
 public:
  // The handler calls `done` once it has filled in the response.
  struct Method {
    Right right;
    const google::protobuf::Message* request_type;
    const google::protobuf::Message* response_type;
    std::function<void(const google::protobuf::Message&, const InferenceService::Call&,
                       google::protobuf::Message&, InferenceService::Done)>
        handler;
  };

  UnaryCall(CallEnvironment& environment, grpc::GenericCallbackServerContext& context,
            const Method& method)
      : GrpcCall(environment, context), method_(method) {}

  void OnReadDone(bool ok) override;
  // Also when the deadline passes or the connection is lost.
  void OnCancel() override { environment_.service.Cancel(cancelled_); }

 private:
  void Begin() override;
  void Answer(absl::Status status);

  const Method& method_;
  const CancelFlag cancelled_ = std::make_shared<std::atomic<bool>>();
  OpenCalls::Ticket ticket_;
  std::unique_ptr<google::protobuf::Message> request_;
  std::unique_ptr<google::protobuf::Message> response_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_GRPC_CALL_H_
