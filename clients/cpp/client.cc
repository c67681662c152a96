#include "clients/cpp/inferry/client.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "clients/cpp/transport.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/tensor/string_elements.h"
#include "engine/tensor/tensor.h"
#include "nlohmann/json.hpp"

namespace inferry::client {
namespace {

// Protobuf refuses strings that are not UTF-8, so escape names the way the server does.
template <typename Request>
Request Naming(const std::string& model, const CallOptions& options) {
  Request request;
  request.set_name(Printable(model));
  request.set_version(Printable(options.version));
  return request;
}

template <typename Message>
TensorInfo InfoOf(const Message& message) {
  return {message.name(), message.datatype(), {message.shape().begin(), message.shape().end()}};
}

inference::ModelInferRequest BeginRequest(const std::string& model, const CallOptions& options) {
  inference::ModelInferRequest request;
  request.set_model_name(Printable(model));
  request.set_model_version(Printable(options.version));
  for (const std::string& name : options.outputs) request.add_outputs()->set_name(Printable(name));
  auto& parameters = *request.mutable_parameters();
  if (options.priority > 0) parameters["priority"].set_uint64_param(options.priority);
  if (options.min_confidence)
    parameters["min_confidence"].set_double_param(*options.min_confidence);
  if (options.max_results) parameters["max_results"].set_int64_param(*options.max_results);
  return request;
}

void Describe(const TensorInfo& info, inference::ModelInferRequest::InferInputTensor& message) {
  message.set_name(Printable(info.name));
  message.set_datatype(Printable(info.datatype));
  message.mutable_shape()->Add(info.shape.begin(), info.shape.end());
}

absl::StatusOr<std::vector<Prediction>> ParsePredictions(const std::string& json) try {
  const auto answer = nlohmann::json::parse(json);
  std::vector<Prediction> predictions;
  for (const nlohmann::json& found : answer.at("predictions")) {
    Prediction& prediction = predictions.emplace_back();
    found.at("label").get_to(prediction.label);
    found.at("confidence").get_to(prediction.confidence);
    if (found.contains("class")) prediction.class_number = found.at("class").get<int64_t>();
    if (found.contains("x_min"))
      prediction.box = {found.at("x_min"), found.at("y_min"), found.at("x_max"), found.at("y_max")};
  }
  return predictions;
} catch (const nlohmann::json::exception& error) {
  return absl::DataLossError("the answer to the photo is damaged: " + Printable(error.what()));
}

// Callers index the bytes by the shape.
bool FitsShape(const Output& output) {
  const std::optional<DType> dtype = DTypeFromName(output.datatype);
  const Shape shape(output.shape.begin(), output.shape.end());
  return !dtype || (CheckShape(shape, Emptiness::kAllowed).ok() && IsKnown(shape) &&
                    output.bytes.size() == ByteCount(*dtype, shape));
}

absl::StatusOr<Answer> TakeAnswer(inference::ModelInferResponse& response, bool is_for_photo) {
  if (response.raw_output_contents_size() != response.outputs_size())
    return absl::DataLossError("the server's answer lacks the raw contents of its outputs");
  Answer answer;
  for (int i = 0; i < response.outputs_size(); ++i) {
    Output output = {InfoOf(response.outputs(i)),
                     std::move(*response.mutable_raw_output_contents(i))};
    if (!FitsShape(output)) {
      return absl::DataLossError(
          absl::StrCat("the contents of output ", Quoted(output.name), " do not fit its shape"));
    }
    if (is_for_photo && output.datatype == "BYTES") {
      const ByteSpans raw = {AsBytes(output.bytes)};
      ByteSpanReader reader(raw);
      answer.json = Concatenate(ReadElement(reader).value_or(ByteSpans()));
      ASSIGN_OR_RETURN(answer.predictions, ParsePredictions(answer.json));
    } else {
      answer.outputs.push_back(std::move(output));
    }
  }
  for (const auto& [key, value] : response.parameters()) {
    if (key == "device") answer.device = Printable(value.string_param());
    if (value.has_int64_param()) answer.figures[Printable(key)] = value.int64_param();
  }
  return answer;
}

}  // namespace

absl::StatusOr<Client> Client::Create(const Options& options) {
  ASSIGN_OR_RETURN(std::shared_ptr<Transport> transport, MakeGrpcTransport(options));
  return Client(std::move(transport));
}

Client::Client(std::shared_ptr<Transport> transport) : transport_(std::move(transport)) {}

absl::Status Client::CheckReady(const std::string& model, const CallOptions& options) const {
  ASSIGN_OR_RETURN(
      const bool is_ready,
      transport_->IsReady(Naming<inference::ModelReadyRequest>(model, options), options.deadline));
  if (is_ready) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat(model.empty() ? "the server" : "model " + Quoted(model), " is not ready"));
}

absl::StatusOr<ModelInfo> Client::Metadata(const std::string& model,
                                           const CallOptions& options) const {
  inference::ModelMetadataResponse metadata;
  inference::ModelConfigResponse config;
  RETURN_IF_ERROR(transport_->Metadata(Naming<inference::ModelMetadataRequest>(model, options),
                                       metadata, options.deadline));
  const absl::Status configured = transport_->Config(
      Naming<inference::ModelConfigRequest>(model, options), config, options.deadline);
  // ModelConfig is an extension, which other KServe servers may lack.
  if (!absl::IsUnimplemented(configured)) RETURN_IF_ERROR(configured);
  ModelInfo info = {.max_batch_size = config.config().max_batch_size()};
  for (const auto& input : metadata.inputs()) info.inputs.push_back(InfoOf(input));
  for (const auto& output : metadata.outputs()) info.outputs.push_back(InfoOf(output));
  return info;
}

absl::StatusOr<std::string> Client::Status(const CallOptions& options) const {
  return transport_->Status(options.deadline);
}

absl::StatusOr<Answer> Client::Infer(const std::string& model, const std::vector<Input>& inputs,
                                     const CallOptions& options) const {
  inference::ModelInferRequest request = BeginRequest(model, options);
  std::vector<std::string_view> contents;
  contents.reserve(inputs.size());
  for (const Input& input : inputs) {
    Describe(input, *request.add_inputs());
    contents.push_back(input.bytes);
  }
  inference::ModelInferResponse response;
  RETURN_IF_ERROR(transport_->Infer(std::move(request), contents, response, options.deadline));
  return TakeAnswer(response, false);
}

absl::StatusOr<Answer> Client::Detect(const std::string& model, std::string_view photo,
                                      const CallOptions& options) const {
  constexpr size_t kLargestPhoto = size_t{1} << 30;
  if (photo.size() > kLargestPhoto)
    return absl::ResourceExhaustedError("the photo has more than 1 GiB");
  inference::ModelInferRequest request = BeginRequest(model, options);
  auto& input = *request.add_inputs();
  Describe({"photo", "BYTES", {1}}, input);
  input.mutable_contents()->add_bytes_contents(photo.data(), photo.size());
  inference::ModelInferResponse response;
  RETURN_IF_ERROR(transport_->Infer(std::move(request), {}, response, options.deadline));
  return TakeAnswer(response, true);
}

}  // namespace inferry::client
