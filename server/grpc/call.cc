#include "server/grpc/call.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "engine/core/status_macros.h"
#include "grpcpp/impl/codegen/proto_utils.h"
#include "server/net/compression.h"

namespace inferry {
namespace {

using google::protobuf::Message;
using Codec = grpc::SerializationTraits<Message>;

// gRPC does not pass on a message's flag, but no request can start as gzip's or zlib's format does:
// the one byte is no tag at all, and the other that of a field 15.
bool IsCompressed(const std::vector<grpc::Slice>& slices) {
  const auto first = std::ranges::find_if(slices, &grpc::Slice::size);
  return first != slices.end() && (*first->begin() == 0x1f || *first->begin() == 0x78);
}

}  // namespace

TransferWatch::~TransferWatch() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void TransferWatch::Begin(const std::shared_ptr<GrpcCall>& call) {
  const std::lock_guard lock(mutex_);
  const TimePoint end = Clock::now() + limit_;
  transfers_[call.get()] = {call, end};
  if (end >= next_look_) return;
  next_look_ = end;
  changed_.notify_one();
}

void TransferWatch::End(const GrpcCall* call) {
  const std::lock_guard lock(mutex_);
  transfers_.erase(call);
}

void TransferWatch::Loop() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (const TimePoint look = next_look_; Clock::now() < look) {
      changed_.wait_until(lock, look);
      continue;
    }
    next_look_ = kNever;
    std::vector<std::weak_ptr<GrpcCall>> late;
    std::erase_if(transfers_, [&](const auto& entry) {
      const bool is_late = entry.second.end <= Clock::now();
      if (is_late) late.push_back(entry.second.call);
      if (!is_late) next_look_ = std::min(next_look_, entry.second.end);
      return is_late;
    });
    lock.unlock();
    for (const auto& weak : late) {
      if (const auto call = weak.lock()) call->OnTooSlow();
    }
    lock.lock();
  }
}

void GrpcCall::Start(Right right) {
  self_ = shared_from_this();
  const std::lock_guard lock(mutex_);
  absl::Status status = environment_.gate.Check([&] { return context_.peer(); });
  status.Update(CheckRight(right));
  return status.ok() ? Begin() : End(status);
}

void GrpcCall::OnTooSlow() {
  const std::lock_guard lock(mutex_);
  if (self_ == nullptr) return;
  // A status would wait behind the message.
  if (is_sending_) return context_.TryCancel();
  End(absl::DeadlineExceededError(absl::StrFormat(
      "the request did not arrive within the %.1f s that message_limit_seconds allows",
      Seconds(environment_.limits.message))));
}

void GrpcCall::OnDone() {
  environment_.watch.End(this);
  const std::shared_ptr<GrpcCall> keep = self_;
  const std::lock_guard lock(mutex_);
  self_.reset();
}

absl::Status GrpcCall::CheckRight(Right right) const {
  return environment_.access.Check(right, Metadata("authorization"));
}

std::string GrpcCall::Metadata(const char* key) const {
  const auto found = context_.client_metadata().find(key);
  return found == context_.client_metadata().end()
             ? ""
             : std::string(found->second.begin(), found->second.end());
}

// gRPC gives it by the wall clock, which may be set at any time.
TimePoint GrpcCall::Deadline() const {
  const gpr_timespec left = gpr_convert_clock_type(context_.raw_deadline(), GPR_TIMESPAN);
  constexpr int64_t kYear = int64_t{365} * 86400;
  if (left.tv_sec > kYear) return kNever;
  return Clock::now() + std::chrono::seconds(std::max<int64_t>(left.tv_sec, -kYear)) +
         Duration(left.tv_nsec);
}

absl::Status GrpcCall::Parse(Message& message) {
  std::vector<grpc::Slice> slices;
  bool parsed = false;
  if (received_.Dump(&slices).ok() && IsCompressed(slices)) {
    std::string packed;
    for (const grpc::Slice& slice : slices) packed.append(slice.begin(), slice.end());
    received_.Clear();
    ASSIGN_OR_RETURN(const std::string bytes,
                     Decompress(packed, environment_.limits.request_bytes));
    parsed = message.ParseFromString(bytes);
  } else {
    parsed = Codec::Deserialize(&received_, &message).ok();
  }
  return parsed ? absl::OkStatus()
                : InvalidArgument("the message is no valid ", message.GetTypeName());
}

absl::Status GrpcCall::Serialize(const Message& message) {
  if (message.ByteSizeLong() > INT32_MAX)
    return absl::ResourceExhaustedError(
        "the response would pass gRPC's limit of 2 GiB; ask for less");
  bool is_own = false;
  sending_.Clear();
  const grpc::Status status = Codec::Serialize(message, &sending_, &is_own);
  return status.ok() ? absl::OkStatus() : absl::InternalError(status.error_message());
}

void GrpcCall::End(const absl::Status& status) {
  if (!std::exchange(has_ended_, true))
    Finish({static_cast<grpc::StatusCode>(status.code()), std::string(status.message())});
}

void GrpcCall::SendAndEnd() {
  if (std::exchange(has_ended_, true)) return;
  is_sending_ = true;
  environment_.watch.Begin(shared_from_this());
  StartWriteAndFinish(&sending_, {}, grpc::Status::OK);
}

void UnaryCall::Begin() {
  environment_.watch.Begin(shared_from_this());
  StartRead(&received_);
}

void UnaryCall::OnReadDone(bool ok) {
  environment_.watch.End(this);
  const std::shared_ptr<GrpcCall> self = shared_from_this();
  request_.reset(method_.request_type->New());
  response_.reset(method_.response_type->New());
  const absl::Status status = ok ? Parse(*request_) : InvalidArgument("the call has no request");
  {
    const std::lock_guard lock(mutex_);
    if (!status.ok() || has_ended_) return End(status);
    ticket_ = environment_.open_calls.Open();
  }
  method_.handler(*request_, {Deadline(), cancelled_}, *response_,
                  [this, self](const absl::Status& result) { Answer(result); });
}

void UnaryCall::Answer(absl::Status status) {
  if (status.ok()) status = Serialize(*response_);
  request_.reset();
  response_.reset();
  const std::lock_guard lock(mutex_);
  return status.ok() ? SendAndEnd() : End(status);
}

}  // namespace inferry
