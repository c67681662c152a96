#include "clients/cli/remote.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/core/file.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "protos/inference.grpc.pb.h"

namespace inferry {
namespace {

using Deadline = std::chrono::system_clock::time_point;

constexpr double kMetadataTimeoutSeconds = 10;
constexpr std::chrono::milliseconds kRetryInterval(100);

Deadline After(double seconds) {
  return std::chrono::system_clock::now() +
         std::chrono::round<Deadline::duration>(std::chrono::duration<double>(seconds));
}

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), Printable(status.error_message())};
}

template <typename Message>
absl::StatusOr<TensorSpec> ReadSpec(const Message& message) {
  const std::optional<DType> dtype = DTypeFromName(message.datatype());
  if (!dtype)
    return absl::UnimplementedError(absl::StrCat("tensor ", Quoted(message.name()),
                                                 " has the type ", Quoted(message.datatype())));
  const Shape shape(message.shape().begin(), message.shape().end());
  RETURN_IF_ERROR(CheckShape(shape, Emptiness::kAllowed));
  return TensorSpec{message.name(), *dtype, shape};
}

absl::StatusOr<RemoteAnswer> ReadAnswer(const inference::ModelInferResponse& response) {
  RemoteAnswer answer;
  for (int i = 0; i < response.outputs_size(); ++i) {
    if (response.outputs(i).datatype() == "BYTES" && i < response.raw_output_contents_size()) {
      answer.findings =
          std::string(absl::ClippedSubstr(response.raw_output_contents(i), sizeof(uint32_t)));
      continue;
    }
    ASSIGN_OR_RETURN(const TensorSpec spec, ReadSpec(response.outputs(i)));
    if (i >= response.raw_output_contents_size() || !IsKnown(spec.shape) ||
        response.raw_output_contents(i).size() != ByteCount(spec.dtype, spec.shape)) {
      return absl::DataLossError(
          absl::StrCat("the raw contents of output ", Quoted(spec.name), " do not fit its shape"));
    }
    Tensor tensor(spec.dtype, spec.shape);
    std::ranges::copy(AsBytes(response.raw_output_contents(i)), tensor.mutable_bytes().begin());
    answer.outputs.push_back({Printable(spec.name), std::move(tensor)});
  }
  for (const auto& [key, value] : response.parameters()) {
    if (key == "device") answer.device = Printable(value.string_param());
    if (value.has_int64_param()) answer.figures.emplace_back(Printable(key), value.int64_param());
  }
  std::ranges::sort(answer.figures);
  return answer;
}

class GrpcModel final : public RemoteModel {
 public:
  GrpcModel(std::string url, std::string name) : url_(std::move(url)), name_(std::move(name)) {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);
    arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 200);
    arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
    // A proxy for the web cannot reach a daemon on this machine.
    if (url_.starts_with("127.") || url_.starts_with("localhost:") || url_.starts_with("[::1]"))
      arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    channel_ = grpc::CreateCustomChannel(url_, grpc::InsecureChannelCredentials(), arguments);
    stub_ = inference::GRPCInferenceService::NewStub(channel_);
  }

  absl::Status ReadMetadata() {
    inference::ModelMetadataRequest request;
    inference::ModelMetadataResponse response;
    request.set_name(name_);
    grpc::ClientContext context;
    context.set_deadline(After(kMetadataTimeoutSeconds));
    const absl::Status status = FromGrpc(stub_->ModelMetadata(&context, request, &response));
    if (!status.ok() && channel_->GetState(false) != GRPC_CHANNEL_READY) {
      return absl::UnavailableError(
          absl::StrCat("no server answers at ", Quoted(url_),
                       "; start inferryd, or give its HOST:PORT with --url"));
    }
    RETURN_IF_ERROR(status);
    for (const auto& input : response.inputs()) {
      ASSIGN_OR_RETURN(inputs_.emplace_back(), ReadSpec(input));
    }
    for (const auto& output : response.outputs()) output_names_.push_back(output.name());
    return absl::OkStatus();
  }

  const std::vector<TensorSpec>& inputs() const override { return inputs_; }
  const std::vector<std::string>& output_names() const override { return output_names_; }

  absl::StatusOr<RemoteAnswer> Infer(absl::Span<const NamedTensor> inputs,
                                     double timeout_seconds) override {
    inference::ModelInferRequest request;
    for (const auto& [name, tensor] : inputs) {
      auto& input = *request.add_inputs();
      input.set_name(name);
      input.set_datatype(std::string(NameOf(tensor.dtype())));
      input.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
      request.add_raw_input_contents(tensor.bytes().data(), tensor.bytes().size());
    }
    return Send(request, timeout_seconds);
  }

  absl::StatusOr<RemoteAnswer> InferPhoto(absl::string_view file,
                                          const std::map<std::string, std::string>& parameters,
                                          const std::vector<std::string>& outputs,
                                          double timeout_seconds) override {
    inference::ModelInferRequest request;
    auto& input = *request.add_inputs();
    input.set_name("photo");
    input.set_datatype("BYTES");
    input.add_shape(1);
    input.mutable_contents()->add_bytes_contents(file.data(), file.size());
    for (const auto& [key, value] : parameters)
      (*request.mutable_parameters())[key].set_string_param(value);
    for (const std::string& name : outputs) request.add_outputs()->set_name(name);
    return Send(request, timeout_seconds);
  }

 private:
  absl::StatusOr<RemoteAnswer> Send(inference::ModelInferRequest& request, double timeout_seconds) {
    request.set_model_name(name_);
    inference::ModelInferResponse response;
    grpc::ClientContext context;
    context.set_deadline(After(timeout_seconds));
    const absl::Status status = FromGrpc(stub_->ModelInfer(&context, request, &response));
    if (absl::IsDeadlineExceeded(status)) {
      return absl::DeadlineExceededError(
          absl::StrCat("no answer came within ", timeout_seconds, " s; see --timeout"));
    }
    RETURN_IF_ERROR(status);
    return ReadAnswer(response);
  }

  std::string url_;
  std::string name_;
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<inference::GRPCInferenceService::Stub> stub_;
  std::vector<TensorSpec> inputs_;
  std::vector<std::string> output_names_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RemoteModel>> RemoteModel::Connect(const std::string& url,
                                                                  const std::string& name,
                                                                  double wait_seconds) {
  auto model = std::make_unique<GrpcModel>(url, Printable(name));
  const Deadline deadline = After(wait_seconds);
  absl::Status status = model->ReadMetadata();
  while (absl::IsUnavailable(status) && std::chrono::system_clock::now() < deadline) {
    std::this_thread::sleep_for(kRetryInterval);
    status = model->ReadMetadata();
  }
  RETURN_IF_ERROR(status);
  return model;
}

}  // namespace inferry
