#include "server/frontends/grpc/call.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "engine/base/status_macros.h"
#include "engine/tensor/string_elements.h"
#include "google/protobuf/io/coded_stream.h"
#include "grpcpp/impl/codegen/proto_utils.h"
#include "server/base/within_memory.h"
#include "server/frontends/net/compression.h"

namespace inferry {
namespace {

using google::protobuf::Message;
using Codec = grpc::SerializationTraits<Message>;

// Parsing a longer message would delay the thread's other calls.
constexpr size_t kLongestQuickMessage = size_t{2} << 20;
// A message pins the whole buffers that gRPC read it into, so short messages are copied instead.
constexpr size_t kLongestReadBuffer = size_t{4} << 20;
constexpr size_t kShortestKeptMessage = 65536;
// Waiting requests may hold 1/kKeptShare of grpc_buffer_mb. From a fifth on, gRPC slows senders.
constexpr size_t kKeptShare = 8;
constexpr std::chrono::seconds kCancelLimit(1);

// gRPC hides the compressed flag, so check the first byte. No request starts like gzip or zlib:
// 0x1f is not a protobuf tag, and 0x78 is that of a field 15.
bool IsCompressed(const ByteSpans& message) {
  std::byte first{};
  ByteSpanReader(message).Take(1, [&](auto part) { first = part[0]; });
  return first == std::byte{0x1f} || first == std::byte{0x78};
}

absl::Status CheckParsed(bool parsed, const Message& message) {
  return parsed ? absl::OkStatus()
                : InvalidArgument("the message is no valid ", message.GetTypeName());
}

// Moves long outputs out of the response, as the slices that would end its encoding.
std::vector<grpc::Slice> TakeRawOutputs(inference::ModelInferResponse& response) {
  using Coder = google::protobuf::io::CodedOutputStream;
  constexpr uint8_t kTag = inference::ModelInferResponse::kRawOutputContentsFieldNumber << 3 | 2;
  auto& outputs = *response.mutable_raw_output_contents();
  std::vector<grpc::Slice> slices;
  if (std::ranges::none_of(outputs,
                           [](const auto& raw) { return raw.size() >= kShortestKeptMessage; }))
    return slices;
  for (std::string& raw : outputs) {
    uint8_t header[11] = {kTag};
    slices.emplace_back(header, Coder::WriteVarint64ToArray(raw.size(), header + 1) - header);
    auto* const owner = new std::string(std::move(raw));
    slices.emplace_back(
        owner->data(), owner->size(), [](void* bytes) { delete static_cast<std::string*>(bytes); },
        owner);
  }
  outputs.Clear();
  return slices;
}

// Clients drop a status, code included, whose headers exceed 8 KiB.
std::string ShortEnoughToSend(absl::string_view message) {
  constexpr size_t kLongestEncoded = 7000;
  size_t encoded = 0;
  for (size_t i = 0; i < message.size(); ++i) {
    const auto byte = static_cast<unsigned char>(message[i]);
    const bool is_within_character = (byte & 0xc0) == 0x80;
    if (encoded >= kLongestEncoded && !is_within_character)
      return absl::StrCat(message.substr(0, i), "...");
    encoded += absl::ascii_isprint(byte) && byte != '%' ? 1 : 3;  // Percent-encoded.
  }
  return std::string(message);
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

void TransferWatch::Begin(const std::shared_ptr<GrpcCall>& call, Duration limit) {
  const std::lock_guard lock(mutex_);
  const TimePoint end = Clock::now() + limit;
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
  const std::lock_guard lock(mutex_);
  absl::Status status = environment_.gate.Check([&] { return wire_->context.peer(); });
  status.Update(CheckRight(right));
  return status.ok() ? Begin() : End(status);
}

void GrpcCall::OnTooSlow() {
  const std::lock_guard lock(mutex_);
  if (cancelled_peer_) return environment_.gate.HangUp(*cancelled_peer_);
  // A status would queue behind the message, so cancel. If a full socket blocks that too, hang up.
  if (is_sending_) {
    cancelled_peer_ = wire_->context.peer();
    environment_.watch.Begin(shared_from_this(), kCancelLimit);
    return wire_->context.TryCancel();
  }
  End(absl::DeadlineExceededError(absl::StrFormat(
      "the request did not arrive within the %.1f s that message_limit_seconds allows",
      Seconds(environment_.limits.message))));
}

void GrpcCall::OnClosed() {
  {
    const std::lock_guard lock(mutex_);
    has_ended_ = true;
  }
  if (wire_->context.IsCancelled()) OnCancel();
  OnGone();
}

bool GrpcCall::PrepareQuickRead() { return IsShort(kLongestQuickMessage); }

bool GrpcCall::IsShort(size_t most_bytes) const {
  return received_.Length() <= most_bytes && !IsCompressed(ReceivedSpans());
}

absl::Status GrpcCall::CheckRight(Right right) const {
  return environment_.access.Check(right, Metadata("authorization"));
}

std::string GrpcCall::Metadata(const char* key) const {
  const auto& metadata = wire_->context.client_metadata();
  const auto found = metadata.find(key);
  return found == metadata.end() ? "" : std::string(found->second.begin(), found->second.end());
}

// gRPC's deadline is on the wall clock, which can jump, so convert it to the steady clock.
TimePoint GrpcCall::Deadline() const {
  const gpr_timespec left = gpr_convert_clock_type(wire_->context.raw_deadline(), GPR_TIMESPAN);
  constexpr int64_t kYear = int64_t{365} * 86400;
  if (left.tv_sec > kYear) return kNever;
  return Clock::now() + std::chrono::seconds(std::max<int64_t>(left.tv_sec, -kYear)) +
         Duration(left.tv_nsec);
}

ByteSpans GrpcCall::ReceivedSpans() const {
  ByteSpans pieces;
  // ByteBuffer::Dump would copy the shortest slices, whose bytes are stored inline.
  grpc::ProtoBufferReader reader(const_cast<grpc::ByteBuffer*>(&received_));
  const void* data = nullptr;
  for (int size = 0; reader.Next(&data, &size);)
    pieces.emplace_back(static_cast<const std::byte*>(data), size);
  return pieces;
}

absl::Status GrpcCall::Parse(Message& message) {
  return WithinMemory([&] { return Unpack(message); });
}

absl::Status GrpcCall::Unpack(Message& message) {
  const ByteSpans pieces = ReceivedSpans();
  const size_t size = received_.Length();
  const MemoryClaim memory = environment_.service.Claim(wire_->context.method());
  if (size >= kShortestKeptMessage || IsCompressed(pieces)) {
    const size_t most =
        IsCompressed(pieces) ? 2 * MostDecompressed(size, environment_.limits.request_bytes) : size;
    RETURN_IF_ERROR(memory.Resize(static_cast<int64_t>(most), "reading the request"));
  }
  if (!IsCompressed(pieces))
    return CheckParsed(Codec::Deserialize(&received_, &message).ok(), message);
  const std::string packed = Concatenate(pieces);
  received_.Clear();
  ASSIGN_OR_RETURN(const std::string bytes, Decompress(packed, environment_.limits.request_bytes));
  return CheckParsed(message.ParseFromString(bytes), message);
}

absl::Status GrpcCall::Serialize(const Message& message, std::vector<grpc::Slice> ending) {
  const size_t size = message.ByteSizeLong();
  size_t total = size;
  for (const grpc::Slice& slice : ending) total += slice.size();
  if (total > INT32_MAX)
    return absl::ResourceExhaustedError(
        "the response would pass gRPC's limit of 2 GiB; ask for less");
  // gRPC's own codec would compute the size again.
  const grpc::Slice& bytes = *ending.emplace(ending.begin(), size);
  message.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(bytes.begin()));
  grpc::ByteBuffer(ending.data(), ending.size()).Swap(&sending_);
  return absl::OkStatus();
}

GrpcEvent* GrpcCall::Then(void (GrpcCall::*step)(bool ok)) {
  return new GrpcEvent(std::bind_front(step, shared_from_this()));
}

void GrpcCall::Read() { wire_->stream.Read(&received_, Then(&GrpcCall::OnReceived)); }

void GrpcCall::ReadInTime() {
  environment_.watch.Begin(shared_from_this(), environment_.limits.message);
  wire_->stream.Read(&received_, new GrpcEvent([self = shared_from_this()](bool ok) {
    self->environment_.watch.End(self.get());
    self->OnReceived(ok);
  }));
}

void GrpcCall::OnReceived(bool ok) {
  if (!ok || PrepareQuickRead()) return OnReadDone(ok);
  environment_.offload([self = shared_from_this()] { self->OnReadDone(true); });
}

void GrpcCall::Send() {
  is_sending_ = true;
  environment_.watch.Begin(shared_from_this(), environment_.limits.message);
  wire_->stream.Write(sending_, Then(&GrpcCall::OnSent));
}

void GrpcCall::OnSent(bool ok) {
  environment_.watch.End(this);
  OnWriteDone(ok);
}

void GrpcCall::End(const absl::Status& status) {
  if (std::exchange(has_ended_, true)) return;
  if (!status.ok() && counts_refusal_) environment_.service.CountRefusal("", status);
  wire_->stream.Finish(
      {static_cast<grpc::StatusCode>(status.code()), ShortEnoughToSend(status.message())},
      Then(&GrpcCall::OnFinished));
}

void GrpcCall::SendAndEnd() {
  if (std::exchange(has_ended_, true)) return;
  is_sending_ = true;
  environment_.watch.Begin(shared_from_this(), environment_.limits.message);
  wire_->stream.WriteAndFinish(sending_, {}, grpc::Status::OK, Then(&GrpcCall::OnFinished));
}

void GrpcCall::OnFinished(bool /*ok*/) { environment_.watch.End(this); }

bool UnaryCall::PrepareQuickRead() {
  const size_t size = received_.Length();
  if (IsInference() && size >= kShortestKeptMessage) {
    kept_bytes_ = size + kLongestReadBuffer;
    if (environment_.kept_bytes.fetch_add(kept_bytes_) + size <=
        environment_.limits.buffer_bytes / kKeptShare)
      split_ = SplitOffRawInputs(ReceivedSpans());
    if (split_) return true;
    environment_.kept_bytes -= std::exchange(kept_bytes_, 0);
  }
  return !method_.may_block && GrpcCall::PrepareQuickRead();
}

void UnaryCall::OnReadDone(bool ok) {
  request_.reset(method_.request_type->New());
  response_ = method_.response_type->New(&arena_);
  kserve::Call call = {
      .deadline = Deadline(), .cancelled = cancelled_, .answer_memory = &answer_memory_};
  absl::Status status;
  if (split_) {
    status = CheckParsed(request_->ParseFromString(split_->other_fields), *request_);
    call.raw_inputs = std::move(split_->raw_inputs);
    call.other_bytes = static_cast<int64_t>(received_.Length());
  } else {
    status = ok ? Parse(*request_) : NoRequest();
  }
  {
    const std::lock_guard lock(mutex_);
    // The client has gone, or gRPC itself has refused a message that is too large.
    if (!ok && !has_ended_ && std::exchange(counts_refusal_, false))
      environment_.service.CountRefusal("", absl::CancelledError());
    if (!status.ok() || has_ended_) return End(status);
    counts_refusal_ = false;
    ticket_ = environment_.open_calls.Open();
  }
  method_.handler(
      *request_, call, *response_,
      [this, self = shared_from_this()](const absl::Status& result) { Answer(result); });
}

void UnaryCall::Answer(absl::Status status) {
  std::vector<grpc::Slice> outputs;
  if (IsInference())
    outputs = TakeRawOutputs(static_cast<inference::ModelInferResponse&>(*response_));
  if (status.ok()) status = Serialize(*response_, std::move(outputs));
  {
    const std::lock_guard lock(mutex_);
    status.ok() ? SendAndEnd() : End(status);
  }
  DropRequest();
  arena_.Reset();
}

void UnaryCall::DropRequest() {
  request_.reset();
  received_.Clear();
  environment_.kept_bytes -= std::exchange(kept_bytes_, 0);
}

}  // namespace inferry
