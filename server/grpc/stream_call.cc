#include "server/grpc/stream_call.h"

#include <string>
#include <utility>

namespace inferry {
namespace {

constexpr size_t kMostUnanswered = 64;
constexpr double kQueueShare = 0.5;

}  // namespace

void StreamCall::Begin() {
  ends_at_error_ = Metadata("triton_grpc_error") == "true";
  Advance();
}

void StreamCall::OnReadDone(bool ok) {
  auto exchange = std::make_shared<Exchange>();
  // A token may have been revoked since the stream began.
  absl::Status status = ok ? CheckRight(Right::kUse) : absl::OkStatus();
  if (ok && status.ok()) status = Parse(exchange->request);
  exchange->share = environment_.service.QueueShare(exchange->request);
  const std::lock_guard lock(mutex_);
  is_reading_ = false;
  if (ok && status.ok()) {
    exchange->ticket = environment_.open_calls.Open();
    held_ = std::move(exchange);
  } else {
    last_word_ = status;
  }
  Advance();
}

void StreamCall::OnWriteDone(bool ok) {
  environment_.watch.End(this);
  const std::lock_guard lock(mutex_);
  is_sending_ = false;
  exchanges_.pop_front();
  return ok ? Advance() : Abort(absl::CancelledError());
}

void StreamCall::OnCancel() {
  const std::lock_guard lock(mutex_);
  Abort(absl::CancelledError());
}

void StreamCall::OnAnswered(Exchange& exchange, const absl::Status& status) {
  inference::ModelInferResponse& response = *exchange.response.mutable_infer_response();
  if (!status.ok()) {
    response.Clear();
    response.set_id(exchange.request.id());
    exchange.response.set_error_message(std::string(status.message()));
  }
  (*response.mutable_parameters())["triton_final_response"].set_bool_param(true);
  inference::ModelInferRequest().Swap(&exchange.request);
  const std::lock_guard lock(mutex_);
  exchange.outcome = status;
  Advance();
}

// Any step may come back here, so each looks at the state afresh.
void StreamCall::Advance() {
  if (!has_ended_ && held_ != nullptr && HasRoomFor(*held_)) Submit(std::move(held_));
  if (!has_ended_ && !is_sending_ && !exchanges_.empty() && exchanges_.front()->outcome)
    SendOldest();
  if (has_ended_ || held_ != nullptr || is_reading_) return;
  if (!last_word_) {
    is_reading_ = true;
    StartRead(&received_);
  } else if (exchanges_.empty()) {
    End(*last_word_);
  }
}

bool StreamCall::HasRoomFor(const Exchange& exchange) const {
  double share = exchange.share;
  for (const auto& other : exchanges_) share += other->share;
  return exchanges_.empty() || (exchanges_.size() < kMostUnanswered && share <= kQueueShare);
}

void StreamCall::Submit(std::shared_ptr<Exchange> exchange) {
  exchanges_.push_back(exchange);
  environment_.service.Infer(
      exchange->request, {Deadline(), cancelled_}, *exchange->response.mutable_infer_response(),
      [this, self = shared_from_this(), exchange](const absl::Status& status) {
        OnAnswered(*exchange, status);
      });
}

void StreamCall::SendOldest() {
  Exchange& oldest = *exchanges_.front();
  absl::Status status = ends_at_error_ ? *oldest.outcome : absl::OkStatus();
  if (status.ok()) status = Serialize(oldest.response);
  if (!status.ok()) return Abort(status);
  is_sending_ = true;
  environment_.watch.Begin(shared_from_this());
  StartWrite(&sending_);
}

void StreamCall::Abort(const absl::Status& status) {
  if (has_ended_) return;
  End(status);
  environment_.service.Cancel(cancelled_);
}

}  // namespace inferry
