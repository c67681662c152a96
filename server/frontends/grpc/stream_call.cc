#include "server/frontends/grpc/stream_call.h"

#include <string>
#include <utility>

namespace inferry {
namespace {

constexpr size_t kMostUnanswered = 64;

}  // namespace

void StreamCall::Begin() {
  ends_at_error_ = Metadata("triton_grpc_error") == "true";
  deadline_ = Deadline();
  ReadOrEnd();
}

void StreamCall::OnReadDone(bool ok) {
  auto exchange = std::make_shared<Exchange>();
  // A token may have been revoked since the stream began.
  absl::Status status = ok ? CheckRight(Right::kUse) : absl::OkStatus();
  if (ok && status.ok()) status = Parse(exchange->request);
  std::unique_lock lock(mutex_);
  is_reading_ = false;
  if (ok && status.ok()) {
    exchange->ticket = environment_.open_calls.Open();
    held_ = std::move(exchange);
  } else {
    last_word_ = status;
  }
  Advance(std::move(lock));
}

void StreamCall::OnWriteDone(bool ok) {
  std::unique_lock lock(mutex_);
  is_sending_ = false;
  exchanges_.pop_front();
  return ok ? Advance(std::move(lock)) : Abort(absl::CancelledError());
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
  std::unique_lock lock(mutex_);
  exchange.outcome = status;
  Advance(std::move(lock));
}

void StreamCall::Advance(std::unique_lock<std::recursive_mutex> lock) {
  std::shared_ptr<Exchange> admitted;
  if (!has_ended_ && held_ != nullptr && HasRoomFor(*held_))
    admitted = exchanges_.emplace_back(std::move(held_));
  if (!has_ended_ && !is_sending_ && !exchanges_.empty() && exchanges_.front()->outcome)
    SendOldest();
  lock.unlock();
  if (admitted != nullptr) Submit(admitted);
  lock.lock();
  ReadOrEnd();
}

void StreamCall::ReadOrEnd() {
  if (has_ended_ || held_ != nullptr || is_reading_) return;
  if (!last_word_) {
    is_reading_ = true;
    Read();
  } else if (exchanges_.empty()) {
    End(*last_word_);
  }
}

// Only its own answers wake a stream, so it cannot wait if it expects none.
bool StreamCall::HasRoomFor(const Exchange& exchange) const {
  return exchanges_.empty() || (exchanges_.size() < kMostUnanswered &&
                                kserve::HasAmpleRoom(environment_.service, exchange.request));
}

void StreamCall::Submit(const std::shared_ptr<Exchange>& exchange) {
  kserve::Infer(
      environment_.service, exchange->request,
      {.deadline = deadline_, .cancelled = cancelled_, .answer_memory = &exchange->answer_memory},
      *exchange->response.mutable_infer_response(),
      [this, self = shared_from_this(), exchange](const absl::Status& status) {
        OnAnswered(*exchange, status);
      });
}

void StreamCall::SendOldest() {
  Exchange& oldest = *exchanges_.front();
  absl::Status status = ends_at_error_ ? *oldest.outcome : absl::OkStatus();
  if (status.ok()) status = Serialize(oldest.response);
  if (!status.ok()) return Abort(status);
  Send();
}

void StreamCall::Abort(const absl::Status& status) {
  if (has_ended_) return;
  counts_refusal_ = false;
  End(status);
  environment_.service.Cancel(cancelled_);
}

}  // namespace inferry
