#include "server/kserve/infer_codec.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/tensor/element_type.h"
#include "engine/tensor/tensor.h"
#include "server/kserve/classification.h"

namespace inferry {
namespace {

using Input = inference::ModelInferRequest::InferInputTensor;
using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

// Ignoring it would give an answer that the client misreads.
absl::Status RefuseSharedMemory(const Parameters& parameters) {
  if (parameters.count("shared_memory_region") == 0) return absl::OkStatus();
  return absl::UnimplementedError(
      "the parameter \"shared_memory_region\" is not supported, as the system_shared_memory and "
      "cuda_shared_memory extensions are not; send the tensor itself");
}

// Triton's clients send these as either kind of integer. An absent one is 0.
absl::StatusOr<uint64_t> CountParameter(const Parameters& parameters, const std::string& key) {
  const auto found = parameters.find(key);
  if (found == parameters.end()) return 0;
  const inference::InferParameter& value = found->second;
  if (value.has_uint64_param()) return value.uint64_param();
  if (!value.has_int64_param())
    return InvalidArgument("the parameter ", Quoted(key),
                           " must be an int64_param or a uint64_param");
  if (value.int64_param() < 0)
    return InvalidArgument("the parameter ", Quoted(key), " is ", value.int64_param(),
                           "; it must be 0 or more");
  return value.int64_param();
}

template <typename Wide>
absl::StatusOr<absl::Span<const std::byte>> TypedBytes(
    const google::protobuf::RepeatedField<Wide>& values, absl::string_view field,
    const GivenTensor& tensor, std::vector<Tensor>& narrowed) {
  if (values.size() != ElementCount(tensor.shape)) {
    return InvalidArgument("has ", values.size(), " values in ", field,
                           " and no raw contents; shape ", ToString(tensor.shape), " needs ",
                           ElementCount(tensor.shape));
  }
  if (sizeof(Wide) == SizeOf(tensor.dtype))
    return absl::MakeConstSpan(reinterpret_cast<const std::byte*>(values.data()),
                               values.size() * sizeof(Wide));
  Tensor& copy = narrowed.emplace_back(tensor.dtype, tensor.shape);
  absl::Status status;
  VisitNumberType(tensor.dtype, [&]<typename T>(T) {
    if constexpr (std::is_integral_v<Wide> && std::is_integral_v<T> && sizeof(T) < sizeof(Wide)) {
      T* next = copy.mutable_values<T>().data();
      for (const Wide value : values) {
        if (status.ok() && !std::in_range<T>(value))
          status = InvalidArgument("has the value ", value, ", which does not fit ",
                                   NameOf(tensor.dtype));
        *next++ = static_cast<T>(value);
      }
    }
  });
  RETURN_IF_ERROR(status);
  return copy.bytes();
}

absl::StatusOr<absl::Span<const std::byte>> TypedBytes(
    const inference::InferTensorContents& contents, const GivenTensor& tensor,
    std::vector<Tensor>& narrowed) {
  switch (tensor.dtype) {
    case DType::kFloat32:
      return TypedBytes(contents.fp32_contents(), "fp32_contents", tensor, narrowed);
    case DType::kFloat64:
      return TypedBytes(contents.fp64_contents(), "fp64_contents", tensor, narrowed);
    case DType::kBool:
      return TypedBytes(contents.bool_contents(), "bool_contents", tensor, narrowed);
    case DType::kInt64:
      return TypedBytes(contents.int64_contents(), "int64_contents", tensor, narrowed);
    case DType::kUint64:
      return TypedBytes(contents.uint64_contents(), "uint64_contents", tensor, narrowed);
    case DType::kInt8:
    case DType::kInt16:
    case DType::kInt32:
      return TypedBytes(contents.int_contents(), "int_contents", tensor, narrowed);
    case DType::kUint8:
    case DType::kUint16:
    case DType::kUint32:
      return TypedBytes(contents.uint_contents(), "uint_contents", tensor, narrowed);
    default:
      return InvalidArgument("has type ", NameOf(tensor.dtype), ", which needs raw contents");
  }
}

absl::StatusOr<ByteSpans> InputBytes(const inference::InferTensorContents& contents,
                                     const ByteSpans* raw, const GivenTensor& tensor,
                                     std::vector<Tensor>& narrowed) {
  if (raw == nullptr) {
    ASSIGN_OR_RETURN(const auto bytes, TypedBytes(contents, tensor, narrowed));
    return ByteSpans{bytes};
  }
  if (contents.ByteSizeLong() > 0)
    return InvalidArgument(
        "has typed contents in a request with raw contents; use one or the other");
  if (const size_t size = TotalSize(*raw); size != ByteCount(tensor.dtype, tensor.shape)) {
    return InvalidArgument("has ", size, " bytes; shape ", ToString(tensor.shape), " of ",
                           NameOf(tensor.dtype), " needs ", ByteCount(tensor.dtype, tensor.shape));
  }
  return *raw;
}

absl::StatusOr<std::vector<GivenTensor>> GivenTensors(const inference::ModelInferRequest& request,
                                                      const std::vector<ServedPort>& ports) {
  std::vector<GivenTensor> given;
  for (const Input& input : request.inputs()) {
    RETURN_IF_ERROR(RefuseSharedMemory(input.parameters()));
    const std::optional<DType> dtype = DTypeFromName(input.datatype());
    if (!dtype)
      return InvalidArgument("input ", Quoted(input.name()), ": has type ",
                             Quoted(input.datatype()),
                             "; the model's metadata gives the type that it takes, such as FP32");
    const Shape shape(input.shape().begin(), input.shape().end());
    const auto port = std::ranges::find(ports, input.name(), &ServedPort::name);
    given.push_back({input.name(), *dtype, port == ports.end() ? shape : port->ToModel(shape)});
  }
  return given;
}

absl::StatusOr<std::vector<WantedOutput>> ChooseOutputs(const inference::ModelInferRequest& request,
                                                        const std::vector<ServedPort>& ports,
                                                        const char* extra_output) {
  std::vector<WantedOutput> chosen;
  for (const auto& output : request.outputs()) {
    RETURN_IF_ERROR(RefuseSharedMemory(output.parameters()));
    if (extra_output != nullptr && output.name() == extra_output) continue;
    const auto port = std::ranges::find(ports, output.name(), &ServedPort::name);
    if (port == ports.end())
      return InvalidArgument("there is no output ", Quoted(output.name()), "; the outputs are ",
                             QuotedNames(ports));
    if (std::ranges::count(chosen, &*port, &WantedOutput::port) > 0)
      return InvalidArgument("output ", Quoted(output.name()), " is asked for twice");
    ASSIGN_OR_RETURN(const uint64_t classes, CountParameter(output.parameters(), "classification"));
    chosen.push_back({&*port, classes});
  }
  if (chosen.empty() && extra_output == nullptr) {
    for (const ServedPort& port : ports) chosen.push_back({&port});
  }
  return chosen;
}

}  // namespace

absl::StatusOr<DecodedRequest> DecodeRequest(const inference::ModelInferRequest& request,
                                             absl::Span<const ByteSpans> raw_inputs,
                                             const ServedModel& model) {
  const Signature& signature = model.signature();
  const int64_t max_batch_size = model.max_batch_size();
  std::vector<ByteSpans> own_raw;
  for (const std::string& raw : request.raw_input_contents()) own_raw.push_back({AsBytes(raw)});
  if (raw_inputs.empty()) raw_inputs = own_raw;
  ASSIGN_OR_RETURN(const std::vector<GivenTensor> given, GivenTensors(request, model.inputs));
  ASSIGN_OR_RETURN(BoundInputs bound, BindInputs(signature, given));
  if (signature.batched && bound.batch.items > max_batch_size) {
    return InvalidArgument("the request has ", bound.batch.items, " rows and the limit is ",
                           max_batch_size,
                           signature.fixed_rows > 1 ? ", the model's fixed batch; split it"
                                                    : "; split it or raise max_batch_size");
  }
  if (!raw_inputs.empty() && raw_inputs.size() != given.size()) {
    return InvalidArgument("the request has ", raw_inputs.size(), " raw contents for ",
                           request.inputs_size(), " inputs");
  }
  DecodedRequest decoded{.shape = std::move(bound.batch)};
  for (const size_t position : bound.positions) {
    auto bytes = InputBytes(request.inputs(static_cast<int>(position)).contents(),
                            raw_inputs.empty() ? nullptr : &raw_inputs[position], given[position],
                            decoded.narrowed);
    if (!bytes.ok())
      return Annotate(bytes.status(), absl::StrCat("input ", Quoted(given[position].name)));
    decoded.inputs.push_back(*std::move(bytes));
  }
  ASSIGN_OR_RETURN(decoded.options, DecodeOptions(request, model, nullptr));
  return decoded;
}

absl::StatusOr<RequestOptions> DecodeOptions(const inference::ModelInferRequest& request,
                                             const ServedModel& model, const char* extra_output) {
  RequestOptions decoded;
  ASSIGN_OR_RETURN(decoded.outputs, ChooseOutputs(request, model.outputs, extra_output));
  const inference::ModelDynamicBatching& batching = model.settings.triton.values.dynamic_batching();
  ASSIGN_OR_RETURN(decoded.priority, CountParameter(request.parameters(), "priority"));
  if (batching.priority_levels() > 0 && decoded.priority > batching.priority_levels())
    decoded.priority = 0;
  ASSIGN_OR_RETURN(uint64_t microseconds, CountParameter(request.parameters(), "timeout"));
  // As in Triton, whose clients may send a timeout that has never had an effect.
  if (const inference::ModelQueuePolicy& policy = batching.default_queue_policy();
      model.settings.triton.is_given && (!policy.allow_timeout_override() || microseconds == 0 ||
                                         microseconds > policy.default_timeout_microseconds()))
    microseconds = policy.default_timeout_microseconds();
  if (microseconds > 0) decoded.timeout = FromSeconds(static_cast<double>(microseconds) / 1e6);
  return decoded;
}

absl::Status EncodeResponse(const Response& response, const ServedModel& model,
                            absl::Span<const WantedOutput> outputs,
                            inference::ModelInferResponse& message) {
  for (const auto& [port, count] : outputs) {
    const Response::Output& computed = response.outputs[port->index];
    Shape shape = port->FromModel(computed.shape);
    auto& output = *message.add_outputs();
    output.set_name(port->name);
    output.set_datatype(count > 0 ? "BYTES" : std::string(NameOf(port->dtype)));
    std::string& bytes = *message.add_raw_output_contents();
    computed.AppendTo(bytes);
    if (count > 0) {
      const Tensor scores(port->dtype, shape, reinterpret_cast<std::byte*>(bytes.data()));
      ASSIGN_OR_RETURN(Classes classes,
                       Classify(scores, model.has_batch_axis(), count, port->labels));
      shape = classes.shape;
      bytes = std::move(classes.bytes);
    }
    output.mutable_shape()->Add(shape.begin(), shape.end());
  }
  Parameters& parameters = *message.mutable_parameters();
  parameters["device"].set_string_param(std::string(response.device));
  parameters["batch_id"].set_int64_param(response.batch_id);
  parameters["batch_size"].set_int64_param(response.batch_items);
  const auto set_microseconds = [&](const char* key, int64_t ns) {
    parameters[key].set_int64_param((ns + 500) / 1000);
  };
  set_microseconds("queue_us", response.queued.count());
  set_microseconds("h2d_us", response.timings.h2d_ns);
  set_microseconds("compute_us", response.timings.compute_ns);
  set_microseconds("d2h_us", response.timings.d2h_ns);
  set_microseconds("worker_us", response.worker_ns);
  return absl::OkStatus();
}

}  // namespace inferry
