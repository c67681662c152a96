#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "clients/cpp/transport.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "protos/inference.grpc.pb.h"

namespace inferry::client {
namespace {

using Stub = inference::GRPCInferenceService::Stub;

// More would overflow the clock.
constexpr std::chrono::duration<double> kLongestTimeout = std::chrono::hours(24 * 365);
constexpr std::chrono::milliseconds kWaitToReconnect(300);
// Protobuf's limit, minus room for the other fields.
constexpr size_t kLargestContents = (size_t{1} << 31) - (1 << 20);

// Checks the file, since gRPC accepts any text and then fails each call without naming it.
absl::StatusOr<std::string> ReadPem(const std::string& path, absl::string_view label) {
  if (path.empty()) return "";
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  if (!absl::StrContains(text, absl::StrCat(label, "-----")))
    return InvalidArgument(Quoted(path), " holds no ", absl::AsciiStrToLower(label), " in PEM");
  if (absl::StrContains(text, "ENCRYPTED PRIVATE KEY") || absl::StrContains(text, ",ENCRYPTED"))
    return InvalidArgument(Quoted(path), " has a password; use a key with none");
  return std::string(absl::StripPrefix(text, "\xef\xbb\xbf"));
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> CredentialsOf(const Options& options) {
  if (!options.tls) return grpc::InsecureChannelCredentials();
  if (options.certificate_file.empty() != options.key_file.empty())
    return InvalidArgument("a client's certificate and its key are needed together");
  grpc::SslCredentialsOptions files;
  ASSIGN_OR_RETURN(files.pem_root_certs, ReadPem(options.ca_file, "CERTIFICATE"));
  ASSIGN_OR_RETURN(files.pem_cert_chain, ReadPem(options.certificate_file, "CERTIFICATE"));
  ASSIGN_OR_RETURN(files.pem_private_key, ReadPem(options.key_file, "PRIVATE KEY"));
  return grpc::SslCredentials(files);
}

class GrpcTransport final : public Transport {
 public:
  GrpcTransport(Options options, const std::shared_ptr<grpc::ChannelCredentials>& credentials)
      : options_(std::move(options)) {
    const std::string& url = options_.url;
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);
    arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 200);
    arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
    // An HTTP proxy cannot reach a daemon on this machine.
    if (url.starts_with("127.") || url.starts_with("localhost:") || url.starts_with("[::1]"))
      arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    channel_ = grpc::CreateCustomChannel(url, credentials, arguments);
    stub_ = inference::GRPCInferenceService::NewStub(channel_);
  }

  absl::StatusOr<bool> IsReady(const inference::ModelReadyRequest& request, Limit limit) override {
    inference::ServerReadyResponse server;
    inference::ModelReadyResponse model;
    RETURN_IF_ERROR(request.name().empty() ? Call(&Stub::ServerReady, {}, server, limit)
                                           : Call(&Stub::ModelReady, request, model, limit));
    return server.ready() || model.ready();
  }

  absl::Status Metadata(const inference::ModelMetadataRequest& request,
                        inference::ModelMetadataResponse& response, Limit limit) override {
    return Call(&Stub::ModelMetadata, request, response, limit);
  }

  absl::Status Config(const inference::ModelConfigRequest& request,
                      inference::ModelConfigResponse& response, Limit limit) override {
    return Call(&Stub::ModelConfig, request, response, limit);
  }

  absl::StatusOr<std::string> Status(Limit limit) override {
    StatusResponse response;
    RETURN_IF_ERROR(Call(&Stub::InferryStatus, {}, response, limit));
    return response.json();
  }

  absl::Status Infer(inference::ModelInferRequest request,
                     const std::vector<std::string_view>& contents,
                     inference::ModelInferResponse& response, Limit limit) override {
    size_t room = kLargestContents;
    for (const std::string_view bytes : contents) {
      if (bytes.size() > room)
        return absl::ResourceExhaustedError("the inputs have 2 GiB or more, which gRPC refuses");
      room -= bytes.size();
      request.add_raw_input_contents(bytes.data(), bytes.size());
    }
    return Call(&Stub::ModelInfer, request, response, limit);
  }

 private:
  template <typename Request, typename Response>
  absl::Status Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                    const Request& request, Response& response, Limit limit) {
    const Deadline now = std::chrono::system_clock::now();
    const Deadline deadline =
        limit.value_or(now + std::chrono::round<Deadline::duration>(options_.timeout));
    // Otherwise the call fails at once; gRPC reconnects promptly only while someone waits.
    if (channel_->GetState(false) == GRPC_CHANNEL_TRANSIENT_FAILURE)
      channel_->WaitForConnected(std::min(deadline, now + kWaitToReconnect));
    grpc::ClientContext context;
    context.set_deadline(deadline);
    if (!options_.token.empty()) context.AddMetadata("authorization", "Bearer " + options_.token);
    const grpc::Status status = (*stub_.*method)(&context, request, &response);
    const auto code = static_cast<absl::StatusCode>(status.error_code());
    const std::string message = Printable(status.error_message());
    const bool is_late = code == absl::StatusCode::kDeadlineExceeded;
    if ((is_late || code == absl::StatusCode::kUnavailable) &&
        channel_->GetState(false) != GRPC_CHANNEL_READY) {
      return {code,
              absl::StrCat("no server answers at ", Quoted(options_.url),
                           options_.tls ? " with" : " without", " TLS over gRPC (", message, ")")};
    }
    if (is_late && !limit)
      return {code, absl::StrCat("no answer came within ", options_.timeout.count(), " s")};
    return {code, message};
  }

  const Options options_;
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<Stub> stub_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<Transport>> MakeGrpcTransport(const Options& options) {
  Options settled = options;
  absl::string_view url = absl::StripSuffix(options.url, "/");
  settled.tls = absl::ConsumePrefix(&url, "grpcs://") || absl::ConsumePrefix(&url, "https://") ||
                options.tls || !options.ca_file.empty() || !options.certificate_file.empty() ||
                !options.key_file.empty();
  settled.url = std::string(absl::StripPrefix(absl::StripPrefix(url, "grpc://"), "http://"));
  if (settled.url.empty()) return InvalidArgument("the server's address is empty");
  // gRPC aborts the process on an illegal header.
  if (!std::ranges::all_of(options.token, absl::ascii_isgraph))
    return InvalidArgument("a token is ASCII, with no spaces or line ends");
  if (!(options.timeout.count() > 0)) return InvalidArgument("the timeout must be above 0");
  settled.timeout = std::min(options.timeout, kLongestTimeout);
  ASSIGN_OR_RETURN(const auto credentials, CredentialsOf(settled));
  return std::make_shared<GrpcTransport>(std::move(settled), credentials);
}

}  // namespace inferry::client
