#include "server/kserve/infer_codec.h"

#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/tensor/element_type.h"

namespace inferry::kserve {
namespace {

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

// Integers narrower than their field are copied. Other values are borrowed.
template <typename Field>
absl::Status SetTypedData(const google::protobuf::RepeatedField<Field>& values,
                          absl::string_view field, DType dtype, InferTensor& input) {
  // A bad shape is left for the model to name.
  if (CheckShape(input.shape).ok() && IsKnown(input.shape) &&
      values.size() != ElementCount(input.shape)) {
    return InvalidArgument("has ", values.size(), " values in ", field,
                           " and no raw contents; shape ", ToString(input.shape), " needs ",
                           ElementCount(input.shape));
  }
  input.data = {{reinterpret_cast<const std::byte*>(values.data()), values.size() * sizeof(Field)}};
  absl::Status status;
  VisitNumberType(dtype, [&]<typename T>(T) {
    if constexpr (std::is_integral_v<Field> && std::is_integral_v<T> && sizeof(T) < sizeof(Field)) {
      Tensor copy(dtype, {values.size()});
      T* next = copy.mutable_values<T>().data();
      for (const Field value : values) {
        if (status.ok() && !std::in_range<T>(value))
          status = InvalidArgument("has the value ", value, ", which does not fit ", NameOf(dtype));
        *next++ = static_cast<T>(value);
      }
      input.data = {copy.bytes()};
      input.owner = copy;
    }
  });
  return status;
}

absl::Status SetTypedData(const inference::InferTensorContents& contents, InferTensor& input) {
  if (!input.dtype) {
    const auto& elements = contents.bytes_contents();
    input.BorrowElements(std::vector<absl::string_view>(elements.begin(), elements.end()));
    return absl::OkStatus();
  }
  const DType dtype = *input.dtype;
  switch (dtype) {
    case DType::kFloat32:
      return SetTypedData(contents.fp32_contents(), "fp32_contents", dtype, input);
    case DType::kFloat64:
      return SetTypedData(contents.fp64_contents(), "fp64_contents", dtype, input);
    case DType::kBool:
      return SetTypedData(contents.bool_contents(), "bool_contents", dtype, input);
    case DType::kInt64:
      return SetTypedData(contents.int64_contents(), "int64_contents", dtype, input);
    case DType::kUint64:
      return SetTypedData(contents.uint64_contents(), "uint64_contents", dtype, input);
    case DType::kInt8:
    case DType::kInt16:
    case DType::kInt32:
      return SetTypedData(contents.int_contents(), "int_contents", dtype, input);
    case DType::kUint8:
    case DType::kUint16:
    case DType::kUint32:
      return SetTypedData(contents.uint_contents(), "uint_contents", dtype, input);
    default:
      return InvalidArgument("has type ", NameOf(dtype), ", which needs raw contents");
  }
}

absl::Status SetData(const inference::ModelInferRequest& message, const Call& call,
                     std::vector<InferTensor>& inputs) {
  const size_t raw_count =
      call.raw_inputs.empty() ? message.raw_input_contents_size() : call.raw_inputs.size();
  if (raw_count > 0 && raw_count != inputs.size())
    return InvalidArgument("the request has ", raw_count, " raw contents for ", inputs.size(),
                           " inputs");
  for (int i = 0; i < message.inputs_size(); ++i) {
    const inference::InferTensorContents& contents = message.inputs(i).contents();
    absl::Status status;
    if (raw_count == 0) {
      status = SetTypedData(contents, inputs[i]);
    } else if (contents.ByteSizeLong() > 0) {
      status = InvalidArgument(
          "has typed contents in a request with raw contents; use one or the other");
    } else {
      inputs[i].data = call.raw_inputs.empty() ? ByteSpans{AsBytes(message.raw_input_contents(i))}
                                               : call.raw_inputs[i];
    }
    if (!status.ok()) return Annotate(status, "input " + Quoted(inputs[i].name));
  }
  return absl::OkStatus();
}

Parameter ValueOf(const inference::InferParameter& given) {
  if (given.has_int64_param()) return given.int64_param();
  if (given.has_uint64_param()) return given.uint64_param();
  if (given.has_double_param()) return given.double_param();
  if (given.has_string_param()) return absl::string_view(given.string_param());
  return given.bool_param();
}

}  // namespace

absl::StatusOr<InferRequest> DecodeOutline(const inference::ModelInferRequest& message) {
  InferRequest request = {.id = message.id(),
                          .held_bytes = static_cast<int64_t>(message.SpaceUsedLong())};
  for (const auto& input : message.inputs()) {
    RETURN_IF_ERROR(RefuseSharedMemory(input.parameters()));
    const std::optional<DType> dtype = DTypeFromName(input.datatype());
    if (!dtype && input.datatype() != "BYTES")
      return InvalidArgument("input ", Quoted(input.name()), ": has type ",
                             Quoted(input.datatype()),
                             "; the model's metadata gives the type that it takes, such as FP32");
    request.inputs.push_back(
        {input.name(), dtype, Shape(input.shape().begin(), input.shape().end())});
  }
  return request;
}

absl::StatusOr<InferRequest> DecodeRequest(const inference::ModelInferRequest& message,
                                           const Call& call) {
  ASSIGN_OR_RETURN(InferRequest request, DecodeOutline(message));
  RETURN_IF_ERROR(SetData(message, call, request.inputs));
  for (const auto& output : message.outputs()) {
    RETURN_IF_ERROR(RefuseSharedMemory(output.parameters()));
    ASSIGN_OR_RETURN(const uint64_t classes, CountParameter(output.parameters(), "classification"));
    request.outputs.push_back({output.name(), classes});
  }
  for (const auto& [key, value] : message.parameters()) request.parameters[key] = ValueOf(value);
  ASSIGN_OR_RETURN(request.urgency.priority, CountParameter(message.parameters(), "priority"));
  ASSIGN_OR_RETURN(request.timeout_us, CountParameter(message.parameters(), "timeout"));
  request.urgency.deadline = call.deadline;
  request.cancelled = call.cancelled;
  request.held_bytes += call.other_bytes;
  return request;
}

void EncodeResponse(InferResponse response, inference::ModelInferResponse& message) {
  message.set_model_version(absl::StrCat(response.model_version));
  for (InferTensor& tensor : response.outputs) {
    auto& output = *message.add_outputs();
    output.set_name(tensor.name);
    output.set_datatype(std::string(tensor.dtype ? NameOf(*tensor.dtype) : "BYTES"));
    output.mutable_shape()->Add(tensor.shape.begin(), tensor.shape.end());
    message.add_raw_output_contents(tensor.TakeData());
  }
  const InferStats& stats = response.stats;
  Parameters& parameters = *message.mutable_parameters();
  parameters["device"].set_string_param(stats.device);
  parameters["batch_id"].set_int64_param(stats.batch_id);
  parameters["batch_size"].set_int64_param(stats.batch_items);
  const auto set_microseconds = [&](const char* key, int64_t ns) {
    parameters[key].set_int64_param((ns + 500) / 1000);
  };
  if (stats.preprocessing) set_microseconds("photo_us", stats.preprocessing->count());
  if (stats.tokenizing) set_microseconds("tokenize_us", stats.tokenizing->count());
  set_microseconds("queue_us", stats.queued.count());
  set_microseconds("h2d_us", stats.timings.h2d_ns);
  set_microseconds("compute_us", stats.timings.compute_ns);
  set_microseconds("d2h_us", stats.timings.d2h_ns);
  set_microseconds("worker_us", stats.worker.count());
}

}  // namespace inferry::kserve
