#ifndef INFERRY_SERVER_FRONTENDS_GRPC_CALL_H_
#define INFERRY_SERVER_FRONTENDS_GRPC_CALL_H_

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "google/protobuf/arena.h"
#include "google/protobuf/message.h"
#include "grpcpp/generic/async_generic_service.h"
#include "server/config/client_limits.h"
#include "server/frontends/grpc/connection_gate.h"
#include "server/frontends/net/open_calls.h"
#include "server/frontends/security/access.h"
#include "server/kserve/calls.h"
#include "server/kserve/split_request.h"
#include "server/service/inference_service.h"

namespace inferry {

class GrpcCall;

// Ends calls that take too long to send or receive a message. Thread-safe.
class TransferWatch {
 public:
  TransferWatch() : thread_(&TransferWatch::Loop, this) {}
  ~TransferWatch();

  void Begin(const std::shared_ptr<GrpcCall>& call, Duration limit);
  void End(const GrpcCall* call);

 private:
  struct Transfer {
    std::weak_ptr<GrpcCall> call;
    TimePoint end;
  };

  void Loop();

  std::mutex mutex_;  // Guards the next three.
  std::map<const GrpcCall*, Transfer> transfers_;
  TimePoint next_look_ = kNever;
  bool stopping_ = false;
  std::condition_variable changed_;
  std::thread thread_;
};

// State shared by all calls. It outlives them.
struct CallEnvironment {
  InferenceService& service;
  const Access& access;
  ClientLimits limits;
  // Runs a job on a helper thread, off the socket threads.
  std::function<void(std::function<void()>)> offload;
  ConnectionGate gate{limits.connections};
  OpenCalls open_calls;
  TransferWatch watch;
  std::atomic<size_t> kept_bytes = 0;  // Held by waiting requests in gRPC's own buffers.
};

// The completion-queue tag of every operation. The queue's thread calls and deletes it.
using GrpcEvent = std::function<void(bool ok)>;

// gRPC's per-call objects, which must exist before the method is known.
struct GrpcWire {
  grpc::GenericServerContext context;
  grpc::GenericServerAsyncReaderWriter stream{&context};
};

// A call that reads its own messages. gRPC's typed handlers get a message only once it is complete
// and decompressed, too late to refuse a bad token, a large size or a slow sender. Its pending
// operations keep it alive.
class GrpcCall : public std::enable_shared_from_this<GrpcCall> {
 public:
  GrpcCall(CallEnvironment& environment, std::shared_ptr<GrpcWire> wire)
      : environment_(environment), wire_(std::move(wire)) {}
  virtual ~GrpcCall() { environment_.watch.End(this); }

  // Reads the first message if the caller is authorized for `right`.
  void Start(Right right);
  void OnTooSlow();
  // Called once the status has been sent, or never will be. No operation starts after this.
  void OnClosed();

 protected:
  // Called with mutex_ held.
  virtual void Begin() = 0;
  // Returns whether OnReadDone is quick enough to run on a socket thread.
  virtual bool PrepareQuickRead();
  virtual void OnReadDone(bool /*ok*/) {}
  virtual void OnWriteDone(bool /*ok*/) {}
  // Also called when the deadline passes or the connection is lost.
  virtual void OnCancel() {}
  // Called when the call closes, cancelled or not.
  virtual void OnGone() {}

  static absl::Status NoRequest() { return absl::InvalidArgumentError("the call has no request"); }
  absl::Status CheckRight(Right right) const;
  std::string Metadata(const char* key) const;
  TimePoint Deadline() const;
  // Valid until `received_` changes.
  ByteSpans ReceivedSpans() const;
  // Whether `received_` is uncompressed and has at most `most_bytes`.
  bool IsShort(size_t most_bytes) const;
  // Empties `received_`.
  absl::Status Parse(google::protobuf::Message& message);
  // Fills `sending_` with the message, and then with further fields that are already encoded.
  absl::Status Serialize(const google::protobuf::Message& message,
                         std::vector<grpc::Slice> ending = {});

  // These need mutex_ held, and a call that has not ended.
  void Read();
  void ReadInTime();
  void Send();
  // These need mutex_ held. Only the first call to either has an effect.
  void End(const absl::Status& status);
  void SendAndEnd();

  CallEnvironment& environment_;
  const std::shared_ptr<GrpcWire> wire_;
  std::recursive_mutex mutex_;
  bool has_ended_ = false;
  bool is_sending_ = false;
  bool counts_refusal_ = false;  // An inference call that the service has not yet counted.
  grpc::ByteBuffer received_;
  grpc::ByteBuffer sending_;

 private:
  absl::Status Unpack(google::protobuf::Message& message);
  GrpcEvent* Then(void (GrpcCall::*step)(bool ok));
  void OnReceived(bool ok);
  void OnSent(bool ok);
  void OnFinished(bool ok);

  std::optional<std::string> cancelled_peer_;  // Set once a send has been too slow.
};

// One request and one response.
class UnaryCall final : public GrpcCall {
 public:
  // The handler calls `done` once it has filled in the response.
  struct Method {
    Right right;
    const google::protobuf::Message* request_type;
    const google::protobuf::Message* response_type;
    std::function<void(const google::protobuf::Message&, const kserve::Call&,
                       google::protobuf::Message&, kserve::Done)>
        handler;
    bool may_block = false;
  };

  UnaryCall(CallEnvironment& environment, std::shared_ptr<GrpcWire> wire, const Method& method)
      : GrpcCall(environment, std::move(wire)), method_(method) {
    counts_refusal_ = IsInference();
  }
  ~UnaryCall() override { DropRequest(); }

 private:
  void Begin() override { ReadInTime(); }
  bool PrepareQuickRead() override;
  void OnReadDone(bool ok) override;
  void OnCancel() override { environment_.service.Cancel(cancelled_); }
  bool IsInference() const {
    return method_.request_type == &inference::ModelInferRequest::default_instance();
  }
  void Answer(absl::Status status);
  void DropRequest();

  const Method& method_;
  const CancelFlag cancelled_ = std::make_shared<std::atomic<bool>>();
  OpenCalls::Ticket ticket_;
  MemoryClaim answer_memory_;
  // Set if the tensors stay in `received_`, which may then hold up to kept_bytes_.
  std::optional<SplitRequest> split_;
  size_t kept_bytes_ = 0;
  std::unique_ptr<google::protobuf::Message> request_;
  // For the response, whose parameters are many small objects.
  alignas(8) char block_[2048];
  google::protobuf::Arena arena_{block_, sizeof(block_)};
  google::protobuf::Message* response_ = nullptr;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_GRPC_CALL_H_
