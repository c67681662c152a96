#include "server/frontends/http/connection.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "boost/asio/io_context.hpp"
#include "boost/asio/ip/tcp.hpp"
#include "boost/asio/post.hpp"
#include "boost/asio/ssl.hpp"
#include "boost/asio/steady_timer.hpp"
#include "boost/beast/core/flat_buffer.hpp"
#include "boost/beast/http/parser.hpp"
#include "boost/beast/http/string_body.hpp"
#include "engine/base/status_macros.h"
#include "server/frontends/net/acceptor.h"

namespace inferry {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Error = boost::system::error_code;
using Socket = asio::ip::tcp::socket;

constexpr size_t kLongestHeader = 32768;
constexpr size_t kHeaderRead = 4096;
constexpr size_t kBodyRead = 131072;

constexpr std::chrono::seconds kExcessPatience(2);
constexpr std::chrono::milliseconds kInterruptAgain(10);

// Counts one request body towards the total of buffered bytes, until destroyed.
class BufferClaim {
 public:
  explicit BufferClaim(std::atomic<size_t>& total) : total_(total) {}
  BufferClaim(const BufferClaim&) = delete;
  BufferClaim& operator=(const BufferClaim&) = delete;
  ~BufferClaim() { total_ -= bytes_; }

  // Returns the total.
  size_t GrowTo(size_t bytes) { return total_ += bytes - std::exchange(bytes_, bytes); }

 private:
  std::atomic<size_t>& total_;
  size_t bytes_ = 0;
};

// Always has one read or write pending, or waits for an answer. Its handlers keep it alive.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(asio::io_context& context, HttpEnvironment& environment)
      : context_(context),
        environment_(environment),
        limits_(environment.limits),
        socket_(context),
        timer_(context),
        is_excess_(environment.connections >= limits_.connections) {
    ++Count();
    if (is_excess_) limits_.stall = std::min<Duration>(limits_.stall, kExcessPatience);
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { --Count(); }

  bool Adopt(UniqueFd fd) {
    int family = 0;
    socklen_t size = sizeof(family);
    getsockopt(fd.get(), SOL_SOCKET, SO_DOMAIN, &family, &size);
    Error error;
    socket_.assign(family == AF_INET6 ? asio::ip::tcp::v6() : asio::ip::tcp::v4(), fd.get(), error);
    if (!error) fd.release();
    return !error;
  }

  void Start() {
    const std::shared_ptr<const TlsIdentity> identity = environment_.access.tls();
    if (identity == nullptr || !environment_.may_use_tls) return AwaitRequest(limits_.stall);
    SSL_CTX_up_ref(identity->context.get());
    asio::ssl::context tls_context(identity->context.get());
    tls_.emplace(socket_, tls_context);
    Allow(limits_.stall);
    tls_->async_handshake(asio::ssl::stream_base::server,
                          [self = shared_from_this()](Error error) { self->OnHandshake(error); });
  }

 private:
  using Step = void (Connection::*)(Error, size_t);

  std::atomic<size_t>& Count() {
    return is_excess_ ? environment_.excess_connections : environment_.connections;
  }

  std::function<void(Error, size_t)> Then(Step step) {
    return std::bind_front(step, shared_from_this());
  }

  void OnHandshake(Error error) {
    if (is_late_) return;
    if (!error) return AwaitRequest(limits_.stall);
    tls_.reset();
    if (error.category() == asio::error::get_ssl_category() &&
        ERR_GET_REASON(error.value()) == SSL_R_HTTP_REQUEST)
      return Refuse(HttpResponse::Error(InvalidArgument("this port speaks TLS; use https")));
    Linger();
  }

  // Fails the pending operation after `time`, or at the message's deadline if that is sooner.
  void Allow(Duration time) {
    is_late_ = false;
    deadline_ = std::min(Clock::now() + time, message_end_);
    if (deadline_ < timer_end_) SetTimer();
  }

  // Most deadlines are extended before they expire, so the timer is reset only for an earlier one.
  void SetTimer() {
    timer_.expires_at(timer_end_ = deadline_);
    timer_.async_wait([weak = weak_from_this()](Error error) {
      if (const auto self = weak.lock(); self != nullptr && !error) self->OnTimer();
    });
  }

  void OnTimer() {
    timer_end_ = kNever;
    if (deadline_ == kNever) return;
    if (Clock::now() < deadline_) return SetTimer();
    is_late_ = true;
    Interrupt();
    // Repeat the interrupt, since TLS misses it if it is between two socket reads.
    deadline_ = Clock::now() + kInterruptAgain;
    SetTimer();
  }

  void Interrupt() {
    Error ignored;
    socket_.cancel(ignored);
  }

  void AwaitRequest(Duration patience) {
    parser_.emplace();
    parser_->header_limit(kLongestHeader);
    parser_->body_limit(std::numeric_limits<uint64_t>::max());
    request_ = {};
    claim_ = std::make_shared<BufferClaim>(environment_.buffered_bytes);
    message_end_ = kNever;
    input_.shrink_to_fit();
    if (input_.size() > 0) return OnRead({}, 0);
    Allow(patience);
    Read(kHeaderRead);
  }

  void Read(size_t bytes) {
    const asio::mutable_buffer room = input_.prepare(bytes);
    return tls_ ? tls_->async_read_some(room, Then(&Connection::OnRead))
                : socket_.async_read_some(room, Then(&Connection::OnRead));
  }

  void OnRead(Error error, size_t size) {
    input_.commit(size);
    const bool has_begun = message_end_ != kNever;
    if (is_late_ && has_begun) return Refuse(TooSlow());
    if (error) return;
    if (!has_begun) {
      message_end_ = Clock::now() + limits_.message;
      Allow(limits_.stall);  // For the whole header.
    }
    Parse();
  }

  HttpResponse TooSlow() const {
    const bool is_whole = Clock::now() >= message_end_;
    return HttpResponse::Error(
        408, absl::DeadlineExceededError(
                 absl::StrFormat("%s the %.1f s that %s allows",
                                 is_whole                    ? "the request did not arrive within"
                                 : parser_->is_header_done() ? "the request paused for more than"
                                                             : "the header did not arrive within",
                                 Seconds(is_whole ? limits_.message : limits_.stall),
                                 is_whole ? "message_limit_seconds" : "stall_limit_seconds")));
  }

  HttpResponse TooLarge(uint64_t bytes) const {
    return HttpResponse::Error(absl::ResourceExhaustedError(
        absl::StrCat("the request has at least ", bytes, " bytes and max_request_mb allows ",
                     limits_.request_bytes)));
  }

  void Parse() {
    while (!parser_->is_done() && input_.size() > 0) {
      const bool had_header = parser_->is_header_done();
      Error error;
      input_.consume(parser_->put(input_.data(), error));
      // Beast has no limit for the lines between chunks.
      if (error == http::error::header_limit ||
          (error == http::error::need_more && input_.size() > kLongestHeader))
        return Refuse(HttpResponse::Error(
            431, InvalidArgument("the header has more than ", kLongestHeader, " bytes")));
      if (error == http::error::need_more) break;
      if (error)
        return Refuse(HttpResponse::Error(
            InvalidArgument("the request is not valid HTTP/1.1: ", error.message())));
      if (std::optional<HttpResponse> refusal = had_header ? CheckBody() : CheckHeader())
        return Refuse(*std::move(refusal));
    }
    if (parser_->is_done()) return Dispatch();
    if (!parser_->is_header_done()) return Read(kHeaderRead);
    if (request_.headers.erase("expect") > 0 && parser_->get().version() >= 11)
      return Send({"HTTP/1.1 100 Continue\r\n\r\n"}, &Connection::Parse);
    Allow(limits_.stall);
    Read(kBodyRead);
  }

  std::optional<HttpResponse> CheckHeader() {
    const auto& header = parser_->get();
    request_.method = std::string(header.method_string());
    request_.target = std::string(header.target());
    for (const auto& field : header) {
      std::string& value =
          request_.headers[absl::AsciiStrToLower(std::string(field.name_string()))];
      absl::StrAppend(&value, value.empty() ? "" : ",", std::string(field.value()));
    }
    if (is_excess_)
      return HttpResponse::Error(absl::UnavailableError(TooManyConnections(limits_.connections)));
    // Beast would assume no body, and then parse the body as the next request.
    if (const std::string* coding = request_.Header("transfer-encoding");
        coding != nullptr && !absl::EqualsIgnoreCase(*coding, "chunked"))
      return HttpResponse::Error(absl::UnimplementedError("Transfer-Encoding may only be chunked"));
    if (auto refusal = environment_.routes.Refusal(request_)) return refusal;
    if (const uint64_t length = parser_->content_length().value_or(0);
        length > limits_.request_bytes)
      return TooLarge(length);
    return std::nullopt;
  }

  std::optional<HttpResponse> CheckBody() {
    const size_t bytes = parser_->get().body().size();
    if (bytes > limits_.request_bytes) return TooLarge(bytes);
    // Unauthenticated clients must not be able to crowd out those with a token.
    const size_t room = limits_.buffer_bytes / (request_.awaits_token ? 4 : 1);
    if (claim_->GrowTo(bytes) <= room) {
      const absl::Status status =
          request_.memory.Resize(static_cast<int64_t>(bytes), "the request");
      return status.ok() ? std::nullopt : std::optional(HttpResponse::Error(status));
    }
    return HttpResponse::Error(absl::UnavailableError(absl::StrCat(
        "the requests that are on their way in have more than the ", room,
        " bytes that http_buffer_mb allows",
        request_.awaits_token ? " with no Authorization header" : "", "; try again later")));
  }

  void Dispatch() {
    request_.body = std::move(parser_->get().body());
    request_.buffer_claim = std::move(claim_);
    is_head_ = request_.method == "HEAD";
    keeps_alive_ = parser_->keep_alive();
    deadline_ = kNever;
    ticket_ = environment_.open_calls.Open();
    const CancelFlag cancelled = std::make_shared<std::atomic<bool>>();
    WatchForHangUp(cancelled);
    // Only the socket thread may own the connection, so that no other thread destroys it.
    self_ = shared_from_this();
    environment_.routes.Handle(std::move(request_), cancelled, [this](HttpResponse response) {
      asio::post(context_, [this, response = std::move(response)]() mutable {
        const auto self = std::move(self_);
        Interrupt();
        Answer(std::move(response));
      });
    });
  }

  void WatchForHangUp(const CancelFlag& cancelled) {
    socket_.async_wait(Socket::wait_read, [self = shared_from_this(), cancelled](Error error) {
      pollfd state = {self->socket_.native_handle(), 0, 0};
      // A client without keep-alive may half-close and still wait, so for it only a reset counts.
      if (self->keeps_alive_) state.events = POLLRDHUP;
      if (!error && self->self_ != nullptr && poll(&state, 1, 0) > 0)
        self->environment_.routes.Cancel(cancelled);
    });
  }

  void Refuse(HttpResponse response) {
    is_head_ = request_.method == "HEAD";
    keeps_alive_ = !is_excess_ && parser_ && parser_->is_done() && parser_->keep_alive() &&
                   request_.Header("transfer-encoding") == nullptr;
    Answer(environment_.routes.Refuse(request_, std::move(response)));
  }

  void Answer(HttpResponse response) {
    parser_.reset();
    claim_.reset();
    request_.memory = {};
    size_t length = 0;
    for (const std::string& part : response.body) length += part.size();
    std::string head = absl::StrCat(
        "HTTP/1.1 ", response.status, " ",
        std::string(http::obsolete_reason(http::int_to_status(response.status))),
        absl::FormatTime("\r\nDate: %a, %d %b %Y %H:%M:%S GMT", absl::Now(), absl::UTCTimeZone()),
        "\r\nContent-Length: ", length, "\r\nConnection: ", keeps_alive_ ? "keep-alive" : "close",
        "\r\n");
    for (const auto& [name, value] : response.headers)
      absl::StrAppend(&head, name, ": ", value, "\r\n");
    if (is_head_) response.body.clear();
    response.body.insert(response.body.begin(), head + "\r\n");
    answer_memory_ = std::move(response.memory);
    answer_memory_.Set(static_cast<int64_t>(length));
    message_end_ = Clock::now() + limits_.message;
    Send(std::move(response.body), &Connection::OnAnswered);
  }

  void OnAnswered() {
    answer_memory_ = {};
    ticket_.reset();
    if (keeps_alive_) return AwaitRequest(limits_.idle);
    if (!tls_) return Linger();
    Allow(limits_.stall);
    tls_->async_shutdown([self = shared_from_this()](Error /*error*/) { self->Linger(); });
  }

  void Send(std::vector<std::string> parts, void (Connection::*next)()) {
    output_ = std::move(parts);
    unsent_.assign(output_.size(), {});
    std::ranges::transform(output_, unsent_.begin(),
                           [](const std::string& part) { return asio::buffer(part); });
    after_sending_ = next;
    is_late_ = false;
    OnWritten({}, 0);
  }

  void OnWritten(Error error, size_t size) {
    if (error || is_late_) return;
    auto part = unsent_.begin();
    for (; part != unsent_.end() && size >= part->size(); ++part) size -= part->size();
    unsent_.erase(unsent_.begin(), part);
    if (unsent_.empty()) {
      output_.clear();
      return (this->*after_sending_)();
    }
    unsent_[0] += size;
    Allow(limits_.stall);
    return tls_ ? tls_->async_write_some(unsent_, Then(&Connection::OnWritten))
                : socket_.async_write_some(unsent_, Then(&Connection::OnWritten));
  }

  // Closing with data unread would reset the connection, and the client might never see the answer.
  void Linger() {
    if (is_late_) return;
    Error error;
    socket_.shutdown(Socket::shutdown_send, error);
    Allow(limits_.stall);
    Discard(error, 0);
  }

  void Discard(Error error, size_t /*size*/) {
    input_.clear();
    if (!error && !is_late_)
      socket_.async_read_some(input_.prepare(kBodyRead), Then(&Connection::Discard));
  }

  asio::io_context& context_;
  HttpEnvironment& environment_;
  ClientLimits limits_;
  Socket socket_;
  std::optional<asio::ssl::stream<Socket&>> tls_;

  asio::steady_timer timer_;
  TimePoint timer_end_ = kNever;
  TimePoint deadline_ = kNever;
  TimePoint message_end_ = kNever;  // kNever until a request begins.
  bool is_late_ = false;

  const bool is_excess_;
  boost::beast::flat_buffer input_;
  std::optional<http::request_parser<http::string_body>> parser_;
  HttpRequest request_;
  std::shared_ptr<BufferClaim> claim_;

  std::shared_ptr<Connection> self_;  // While it waits for an answer.
  OpenCalls::Ticket ticket_;
  bool is_head_ = false;
  bool keeps_alive_ = false;
  std::vector<std::string> output_;
  MemoryClaim answer_memory_;
  std::vector<asio::const_buffer> unsent_;
  void (Connection::*after_sending_)() = nullptr;
};

}  // namespace

void ServeHttpConnection(asio::io_context& context, HttpEnvironment& environment, UniqueFd socket) {
  if (environment.connections >= environment.limits.connections &&
      environment.excess_connections >= kMostExcessConnections)
    return;
  auto connection = std::make_shared<Connection>(context, environment);
  if (connection->Adopt(std::move(socket)))
    asio::post(context, [connection = std::move(connection)] { connection->Start(); });
}

}  // namespace inferry
