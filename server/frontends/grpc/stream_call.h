#ifndef INFERRY_SERVER_FRONTENDS_GRPC_STREAM_CALL_H_
#define INFERRY_SERVER_FRONTENDS_GRPC_STREAM_CALL_H_

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "protos/inference.pb.h"
#include "server/frontends/grpc/call.h"

namespace inferry {

// ModelStreamInfer. Answers leave in the order of the requests. It stops reading while the queue is
// half full or the client does not take its answers, so a sender is slowed down and not refused.
class StreamCall final : public GrpcCall {
 public:
  StreamCall(CallEnvironment& environment, std::shared_ptr<GrpcWire> wire)
      : GrpcCall(environment, std::move(wire)) {
    counts_refusal_ = true;
  }

 private:
  struct Exchange {
    inference::ModelInferRequest request;
    inference::ModelStreamInferResponse response;
    std::optional<absl::Status> outcome;
    OpenCalls::Ticket ticket;
    MemoryClaim answer_memory;
  };

  void Begin() override;
  void OnReadDone(bool ok) override;
  void OnWriteDone(bool ok) override;
  void OnCancel() override { environment_.service.Cancel(cancelled_); }
  void OnAnswered(Exchange& exchange, const absl::Status& status);
  // It unlocks before it submits, as that may answer the requests of other streams.
  void Advance(std::unique_lock<std::recursive_mutex> lock);
  void Submit(const std::shared_ptr<Exchange>& exchange);
  // These need the lock.
  void ReadOrEnd();
  bool HasRoomFor(const Exchange& exchange) const;
  void SendOldest();
  void Abort(const absl::Status& status);

  const CancelFlag cancelled_ = std::make_shared<std::atomic<bool>>();
  TimePoint deadline_;
  bool ends_at_error_ = false;
  bool is_reading_ = false;
  std::optional<absl::Status> last_word_;  // Set when no more requests are taken.
  std::shared_ptr<Exchange> held_;         // Read, and waiting for room.
  std::deque<std::shared_ptr<Exchange>> exchanges_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_GRPC_STREAM_CALL_H_
