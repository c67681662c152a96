#include "server/frontends/http/infer_route.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "server/base/within_memory.h"
#include "server/frontends/http/json_reader.h"
#include "server/frontends/http/json_writer.h"
#include "server/kserve/calls.h"

namespace inferry {
namespace {

constexpr char kJsonSizeHeader[] = "inference-header-content-length";
constexpr size_t kShortJson = 16384;
// The parser's index and the tensors, for each byte of JSON.
constexpr size_t kParsingFactor = 6;

struct Exchange {
  HttpCall call;
  InferBody body;
  inference::ModelInferResponse response;
  MemoryClaim answer_memory;
};

absl::StatusOr<size_t> JsonSize(const HttpRequest& request) {
  const std::string* text = request.Header(kJsonSizeHeader);
  size_t size = request.body.size();
  if (text == nullptr || (absl::SimpleAtoi(*text, &size) && size <= request.body.size()))
    return size;
  return InvalidArgument("Inference-Header-Content-Length is ", Quoted(*text), " and the body has ",
                         request.body.size(), " bytes");
}

// The body is the bytes of one item of the model's one input.
absl::Status DescribeBareTensor(const InferenceService& service, Exchange& exchange) {
  const HttpCall& call = exchange.call;
  inference::ModelConfigRequest which;
  which.set_name(call.model);
  which.set_version(call.version);
  inference::ModelConfigResponse described;
  RETURN_IF_ERROR(kserve::ModelConfig(service, which, described));
  const inference::ModelConfig& config = described.config();
  if (config.input_size() != 1 || std::ranges::count(config.input(0).dims(), kDynamic) > 1)
    return InvalidArgument(
        "a body with no JSON needs a model with one input that has at most one dynamic axis");
  const std::string type(absl::StripPrefix(DataType_Name(config.input(0).data_type()), "TYPE_"));
  Shape shape(config.input(0).dims().begin(), config.input(0).dims().end());
  if (config.max_batch_size() > 0) shape.insert(shape.begin(), 1);
  if (const auto open = std::ranges::find(shape, kDynamic); open != shape.end()) {
    *open = 1;
    *open = static_cast<int64_t>(
        call.request.body.size() /
        std::max<size_t>(ByteCount(DTypeFromName(type).value_or(DType::kUint8), shape), 1));
  }
  auto& input = *exchange.body.request.add_inputs();
  input.set_name(config.input(0).name());
  input.set_datatype(type);
  input.mutable_shape()->Add(shape.begin(), shape.end());
  exchange.body.raw_inputs = {call.request.body};
  exchange.body.binary_by_default = true;
  return absl::OkStatus();
}

absl::Status ReadBody(const InferenceService& service, size_t limit, Exchange& exchange) {
  HttpRequest& request = exchange.call.request;
  ASSIGN_OR_RETURN(const size_t json_size, JsonSize(request));
  if (json_size == 0 && request.Header(kJsonSizeHeader) != nullptr)
    return DescribeBareTensor(service, exchange);
  RETURN_IF_ERROR(request.memory.Resize(
      static_cast<int64_t>(request.body.size() + kParsingFactor * json_size), "reading the JSON"));
  RETURN_IF_ERROR(ReadInferBody(request.body, json_size, limit, exchange.body));
  if (exchange.body.parsed_inputs.size() == exchange.body.raw_inputs.size())
    std::string().swap(request.body);
  return absl::OkStatus();
}

HttpResponse WriteResponse(Exchange& exchange) {
  const auto wants_binary = [&](const std::string& name) {
    return exchange.body.WantsBinary(name);
  };
  const MemoryClaim& memory = exchange.answer_memory;
  int64_t bytes =
      memory.bytes() + static_cast<int64_t>(MostJsonBytes(exchange.response, wants_binary));
  if (AcceptedEncoding(exchange.call.request)) bytes *= 2;
  if (const absl::Status room = memory.Resize(bytes, "writing the answer"); !room.ok())
    return HttpResponse::Error(room);
  HttpResponse response = CompressAsAccepted(exchange.call.request,
                                             WriteInferResponse(exchange.response, wants_binary));
  inference::ModelInferResponse().Swap(&exchange.response);
  response.memory = memory;
  return response;
}

}  // namespace

bool IsQuickToRead(const HttpRequest& request) {
  return request.Header("content-encoding") == nullptr &&
         JsonSize(request).value_or(0) <= kShortJson;
}

void HandleInfer(InferenceService& service, const Offload& offload, size_t request_limit,
                 HttpCall call) {
  const auto exchange = std::make_shared<Exchange>(Exchange{std::move(call)});
  const absl::Status read =
      WithinMemory([&] { return ReadBody(service, request_limit, *exchange); });
  exchange->call.request.HandOverBody();
  if (!read.ok()) {
    service.CountRefusal(exchange->call.model, read);
    return exchange->call.respond(HttpResponse::Error(read));
  }

  InferBody& body = exchange->body;
  body.request.set_model_name(exchange->call.model);
  body.request.set_model_version(exchange->call.version);
  size_t held_bytes = exchange->call.request.body.size();
  for (const Tensor& tensor : body.parsed_inputs) held_bytes += tensor.bytes().size();
  kserve::Call details = {.cancelled = exchange->call.cancelled,
                          .other_bytes = static_cast<int64_t>(held_bytes),
                          .answer_memory = &exchange->answer_memory};
  for (const absl::string_view raw : body.raw_inputs) details.raw_inputs.push_back({AsBytes(raw)});
  kserve::Infer(service, body.request, details, exchange->response,
                [exchange, &offload](const absl::Status& status) {
                  if (!status.ok()) return exchange->call.respond(HttpResponse::Error(status));
                  const auto answer = [exchange] {
                    exchange->call.respond(WriteResponse(*exchange));
                  };
                  // This is the scheduler's thread, which has time only for a short header.
                  const bool is_quick =
                      !AcceptedEncoding(exchange->call.request) &&
                      std::ranges::all_of(exchange->response.outputs(), [&](const auto& output) {
                        return exchange->body.WantsBinary(output.name());
                      });
                  return is_quick ? answer() : offload(answer);
                });
}

}  // namespace inferry
