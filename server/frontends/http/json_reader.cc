#include "server/frontends/http/json_reader.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "engine/tensor/element_type.h"
#include "engine/tensor/string_elements.h"
#include "simdjson.h"

namespace inferry {
namespace {

using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;
using Input = inference::ModelInferRequest::InferInputTensor;
using Value = simdjson::ondemand::value;
using Object = simdjson::ondemand::object;
using Type = simdjson::ondemand::json_type;

// Limits inputs, outputs and parameters, since each takes far more memory than its text.
constexpr int kMostEntries = 4096;
constexpr float kHalfOverflow = 65520;

absl::Status Malformed(simdjson::error_code error) {
  if (error == simdjson::MEMALLOC)
    return absl::ResourceExhaustedError(
        "there is not enough memory to read the JSON; send binary tensors");
  return InvalidArgument("the JSON is malformed: ", simdjson::error_message(error));
}

template <typename T>
absl::StatusOr<T> Take(simdjson::simdjson_result<T> result, absl::string_view expected = "") {
  T value{};
  const simdjson::error_code error = std::move(result).get(value);
  if (error == simdjson::SUCCESS) return value;
  return error == simdjson::INCORRECT_TYPE && !expected.empty()
             ? InvalidArgument("it must be ", expected)
             : Malformed(error);
}

absl::StatusOr<std::string> Text(Value value) {
  ASSIGN_OR_RETURN(const std::string_view text, Take(value.get_string(), "a string"));
  return std::string(text);
}

absl::string_view TokenOf(Value& value) {
  const std::string_view token = value.raw_json_token();
  return absl::StripTrailingAsciiWhitespace({token.data(), token.size()});
}

bool IsNull(Value& value) { return TokenOf(value) == "null"; }

// A member that is null counts as absent.
template <typename Visit>
absl::Status ForMembers(Object& object, Visit visit) {
  for (auto member : object) {
    ASSIGN_OR_RETURN(const std::string_view name, Take(member.unescaped_key()));
    ASSIGN_OR_RETURN(Value value, Take(member.value()));
    const absl::string_view key(name.data(), name.size());
    if (IsNull(value)) continue;
    if (const absl::Status status = visit(key, value); !status.ok())
      return Annotate(status, Quoted(key));
  }
  return absl::OkStatus();
}

template <typename Visit>
absl::Status ForElements(Value value, Visit visit) {
  ASSIGN_OR_RETURN(auto array, Take(value.get_array(), "an array"));
  for (auto element : array) {
    if (element.error() != simdjson::SUCCESS) return Malformed(element.error());
    Value next = element.value_unsafe();
    RETURN_IF_ERROR(visit(next));
  }
  return absl::OkStatus();
}

// simdjson skips unread values at any depth, so the depth is checked here.
absl::Status CheckDepth(absl::string_view json) {
  int depth = 0;
  for (size_t i = 0; i < json.size(); ++i) {
    if (json[i] == '"') {
      for (++i; i < json.size() && json[i] != '"'; ++i) i += json[i] == '\\' ? 1 : 0;
    } else if (json[i] == '[' || json[i] == '{') {
      if (++depth > kMaxJsonDepth)
        return InvalidArgument("the JSON is nested more than ", kMaxJsonDepth, " deep");
    } else if ((json[i] == ']' || json[i] == '}') && --depth == 0 &&
               !absl::StripAsciiWhitespace(json.substr(i + 1)).empty()) {
      return InvalidArgument(
          "the JSON ends at byte ", i + 1,
          " and more follows; binary tensors need the header Inference-Header-Content-Length");
    }
  }
  return absl::OkStatus();
}

// Visits the object in the first `size` bytes. May reallocate `body`, as simdjson needs padding.
template <typename Visit>
absl::Status ForTopMembers(std::string& body, size_t size, Visit visit) {
  body.reserve(size + simdjson::SIMDJSON_PADDING);
  const size_t start = body.starts_with("\xef\xbb\xbf") && size >= 3 ? 3 : 0;
  RETURN_IF_ERROR(CheckDepth({body.data() + start, size - start}));
  simdjson::ondemand::parser parser;
  simdjson::ondemand::document document;
  if (const auto error =
          parser.iterate(body.data() + start, size - start, body.capacity() - start).get(document))
    return Malformed(error);
  ASSIGN_OR_RETURN(Object object,
                   Annotate(Take(document.get_object(), "a JSON object"), "the body"));
  return ForMembers(object, visit);
}

absl::Status CheckCount(size_t count) {
  return count < kMostEntries ? absl::OkStatus()
                              : InvalidArgument("it has more than ", kMostEntries, " entries");
}

absl::Status ReadParameters(Value value, Parameters& parameters) {
  ASSIGN_OR_RETURN(Object object, Take(value.get_object(), "an object"));
  return ForMembers(object, [&](absl::string_view key, Value member) -> absl::Status {
    RETURN_IF_ERROR(CheckCount(parameters.size()));
    inference::InferParameter& parameter = parameters[std::string(key)];
    const absl::string_view token = TokenOf(member);
    if (absl::StartsWith(token, "\"")) {
      ASSIGN_OR_RETURN(*parameter.mutable_string_param(), Text(member));
    } else if (token == "true" || token == "false") {
      parameter.set_bool_param(token == "true");
    } else if (int64_t whole = 0; absl::SimpleAtoi(token, &whole)) {
      parameter.set_int64_param(whole);
    } else if (uint64_t large = 0; absl::SimpleAtoi(token, &large)) {
      parameter.set_uint64_param(large);
    } else {
      ASSIGN_OR_RETURN(const double real,
                       Take(member.get_double(), "a string, a number, true or false"));
      parameter.set_double_param(real);
    }
    return absl::OkStatus();
  });
}

// Python writes NaN and the infinities, and many languages write integers as "1.0".
template <typename T>
std::optional<T> NumberOf(Value& value) {
  const absl::string_view token = TokenOf(value);
  if constexpr (std::is_integral_v<T>) {
    using Wide = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    if (Wide whole = 0; absl::SimpleAtoi(token, &whole))
      return std::in_range<T>(whole) ? std::optional<T>(whole) : std::nullopt;
    const std::optional<double> real = NumberOf<double>(value);
    if (real && std::abs(*real) < 0x1p53 && *real == std::trunc(*real) &&
        std::in_range<T>(static_cast<int64_t>(*real)))
      return static_cast<T>(*real);
  } else {
    if (double real = 0; value.get_double().get(real) == simdjson::SUCCESS)
      return std::isinf(static_cast<T>(real)) ? std::nullopt : std::optional<T>(real);
    if (token == "NaN") return std::numeric_limits<T>::quiet_NaN();
    if (token == "Infinity") return std::numeric_limits<T>::infinity();
    if (token == "-Infinity") return -std::numeric_limits<T>::infinity();
  }
  return std::nullopt;
}

// Fills a tensor from a flat array, or from arrays nested to match its shape.
template <typename T>
class DataReader {
 public:
  explicit DataReader(Tensor& tensor) : tensor_(tensor), values_(tensor.mutable_values<T>()) {}

  absl::Status Read(Value data) {
    RETURN_IF_ERROR(Visit(data, 0));
    if (count_ == values_.size()) return absl::OkStatus();
    return InvalidArgument("it has ", count_, " values; shape ", ToString(tensor_.shape()),
                           " needs ", values_.size());
  }

 private:
  absl::Status Visit(Value& value, int depth) {
    if (Type type = Type::null; value.type().get(type) != simdjson::SUCCESS || type != Type::array)
      return Store(value);
    const size_t before = count_;
    RETURN_IF_ERROR(ForElements(value, [&](Value& element) { return Visit(element, depth + 1); }));
    // Check inner sizes: data in another layout has the right total, but would give wrong answers.
    const Shape& shape = tensor_.shape();
    for (int axis = 0; axis <= Rank(shape); ++axis) {
      if (depth == 0 || static_cast<int64_t>(count_ - before) ==
                            ElementCount(absl::MakeConstSpan(shape).subspan(axis)))
        return absl::OkStatus();
    }
    return InvalidArgument("it has an inner array of ", count_ - before,
                           " values, which does not fit shape ", ToString(shape));
  }

  absl::Status Store(Value& value) {
    const bool is_bool = tensor_.dtype() == DType::kBool;
    const std::optional<T> number = is_bool && TokenOf(value) == "true"    ? 1
                                    : is_bool && TokenOf(value) == "false" ? 0
                                                                           : NumberOf<T>(value);
    if (!number || (is_bool && *number > 1))
      return InvalidArgument("value ", count_, " is ", Quoted(TokenOf(value)), ", which is no ",
                             NameOf(tensor_.dtype()));
    if (count_ < values_.size()) values_[count_] = *number;
    ++count_;
    return absl::OkStatus();
  }

  Tensor& tensor_;
  absl::Span<T> values_;
  size_t count_ = 0;
};

absl::Status AppendStrings(Value& value, std::string& raw) {
  if (absl::StartsWith(TokenOf(value), "["))
    return ForElements(value, [&](Value& element) { return AppendStrings(element, raw); });
  ASSIGN_OR_RETURN(const std::string_view text, Take(value.get_string(), "a string in base64"));
  AppendElement({text.data(), text.size()}, raw);
  return absl::OkStatus();
}

class InferReader {
 public:
  InferReader(std::string& body, size_t json_size, size_t limit, InferBody& result)
      : body_(body),
        json_size_(json_size),
        next_binary_(json_size),
        room_(limit),
        result_(result) {}

  absl::Status Read() {
    inference::ModelInferRequest& request = result_.request;
    RETURN_IF_ERROR(
        ForTopMembers(body_, json_size_, [&](absl::string_view key, Value value) -> absl::Status {
          if (key == "parameters") return ReadParameters(value, *request.mutable_parameters());
          if (key == "inputs")
            return ForElements(value, [&](Value input) { return ReadInput(input); });
          if (key == "outputs")
            return ForElements(value, [&](Value output) { return ReadOutput(output); });
          if (key == "id") {
            ASSIGN_OR_RETURN(*request.mutable_id(), Text(value));
          }
          return absl::OkStatus();
        }));
    if (next_binary_ != body_.size())
      return InvalidArgument("the body has ", body_.size() - json_size_,
                             " bytes after its JSON, and the inputs' binary_data_size come to ",
                             next_binary_ - json_size_);
    const auto binary = request.parameters().find("binary_data_output");
    result_.binary_by_default = binary != request.parameters().end() && binary->second.bool_param();
    return absl::OkStatus();
  }

 private:
  template <typename Message>
  static absl::Status ReadCommon(absl::string_view key, Value value, Message& message) {
    if (key == "parameters") return ReadParameters(value, *message.mutable_parameters());
    if (key == "name") {
      ASSIGN_OR_RETURN(*message.mutable_name(), Text(value));
    }
    return absl::OkStatus();
  }

  absl::Status ReadOutput(Value value) {
    RETURN_IF_ERROR(CheckCount(result_.request.outputs_size()));
    ASSIGN_OR_RETURN(Object object, Take(value.get_object(), "an array of objects"));
    auto& output = *result_.request.add_outputs();
    return ForMembers(object, [&](absl::string_view key, Value member) {
      return ReadCommon(key, member, output);
    });
  }

  absl::Status ReadInput(Value value) {
    RETURN_IF_ERROR(CheckCount(result_.request.inputs_size()));
    ASSIGN_OR_RETURN(Object object, Take(value.get_object(), "an array of objects"));
    Input& input = *result_.request.add_inputs();
    bool has_data = false;  // Read last, since the datatype may follow it.
    bool has_shape = false;
    RETURN_IF_ERROR(ForMembers(object, [&](absl::string_view key, Value member) -> absl::Status {
      has_data |= key == "data";
      if (key == "datatype") {
        ASSIGN_OR_RETURN(*input.mutable_datatype(), Text(member));
      }
      if (key != "shape") return ReadCommon(key, member, input);
      has_shape = true;
      return ForElements(member, [&](Value size) {
        const std::optional<int64_t> number = NumberOf<int64_t>(size);
        input.add_shape(number.value_or(-1));
        return number >= 0 ? CheckCount(input.shape_size())
                           : InvalidArgument("it must hold whole numbers of 0 or more");
      });
    }));
    const auto size = input.parameters().find("binary_data_size");
    const bool is_binary = size != input.parameters().end();
    const absl::Status status =
        !has_shape || input.datatype().empty() ? InvalidArgument("it needs a shape and a datatype")
        : is_binary == has_data
            ? InvalidArgument("it needs either data or the parameter binary_data_size")
        : is_binary ? TakeBinary(size->second)
                    : ReadData(object, input);
    return Annotate(status, Quoted(input.name()));
  }

  absl::Status TakeBinary(const inference::InferParameter& size) {
    const size_t left = body_.size() - next_binary_;
    if (!size.has_int64_param() || static_cast<uint64_t>(size.int64_param()) > left)
      return InvalidArgument("binary_data_size must be a count of bytes, and ", left,
                             " are left after the JSON");
    result_.raw_inputs.emplace_back(body_.data() + next_binary_, size.int64_param());
    next_binary_ += size.int64_param();
    return absl::OkStatus();
  }

  // Stores the strings in raw BYTES form, each with a length prefix.
  absl::Status ReadStrings(Object& object) {
    std::string raw;
    RETURN_IF_ERROR(Take(object.reset()).status());
    RETURN_IF_ERROR(ForMembers(object, [&](absl::string_view key, Value member) {
      return key == "data" ? AppendStrings(member, raw) : absl::OkStatus();
    }));
    Tensor& stored = result_.parsed_inputs.emplace_back(DType::kUint8, Shape{std::ssize(raw)});
    std::copy_n(AsBytes(raw).data(), raw.size(), stored.mutable_bytes().data());
    result_.raw_inputs.back() = AsChars(stored.bytes());
    return absl::OkStatus();
  }

  absl::Status ReadData(Object& object, const Input& input) {
    const std::optional<DType> dtype = DTypeFromName(input.datatype());
    result_.raw_inputs.emplace_back();
    if (input.datatype() == "BYTES") return ReadStrings(object);
    if (!dtype || dtype == DType::kComplex64)
      return absl::OkStatus();  // The service's error lists the valid types.
    const Shape shape(input.shape().begin(), input.shape().end());
    RETURN_IF_ERROR(CheckShape(shape, Emptiness::kAllowed));
    // A short body must not be able to claim much memory.
    if (static_cast<size_t>(ElementCount(shape)) > values_left_)
      return InvalidArgument("shape ", ToString(shape), " needs ", ElementCount(shape),
                             " values, and its data has fewer");
    values_left_ -= ElementCount(shape);
    if (ByteCount(*dtype, shape) > room_)
      return absl::ResourceExhaustedError("the tensors come to more than max_request_mb allows");
    room_ -= ByteCount(*dtype, shape);

    Tensor tensor(dtype == DType::kFloat16 ? DType::kFloat32 : *dtype, shape);
    RETURN_IF_ERROR(Take(object.reset()).status());
    absl::Status status = InvalidArgument("the name of its data must be written as \"data\"");
    for (auto member : object) {
      ASSIGN_OR_RETURN(const auto key, Take(member.key()));
      if (key != "data") continue;
      ASSIGN_OR_RETURN(const Value data, Take(member.value()));
      VisitNumberType(tensor.dtype(),
                      [&]<typename T>(T) { status = DataReader<T>(tensor).Read(data); });
      if (!status.ok()) break;
    }
    RETURN_IF_ERROR(Annotate(status, "\"data\""));
    for (const float real :
         dtype == tensor.dtype() ? absl::Span<const float>() : tensor.values<float>()) {
      if (std::isfinite(real) && std::abs(real) >= kHalfOverflow)
        return InvalidArgument("it has the value ", real, ", which is no FP16");
    }
    Tensor& stored = result_.parsed_inputs.emplace_back(
        dtype == tensor.dtype() ? tensor : Tensor(*dtype, shape));
    if (dtype != tensor.dtype()) StoreFloats(tensor, {}, stored);
    result_.raw_inputs.back() = AsChars(stored.bytes());
    return absl::OkStatus();
  }

  std::string& body_;
  const size_t json_size_;
  size_t next_binary_;
  size_t room_;
  size_t values_left_ = json_size_ / 2;
  InferBody& result_;
};

}  // namespace

bool InferBody::WantsBinary(const std::string& output) const {
  for (const auto& wanted : request.outputs()) {
    const auto binary = wanted.parameters().find("binary_data");
    if (wanted.name() == output && binary != wanted.parameters().end())
      return binary->second.bool_param();
  }
  return binary_by_default;
}

absl::Status ReadInferBody(std::string& body, size_t json_size, size_t limit, InferBody& result) {
  return InferReader(body, json_size, limit, result).Read();
}

absl::StatusOr<RepositoryBody> ReadRepositoryBody(std::string& body) {
  RepositoryBody result;
  if (absl::StripAsciiWhitespace(body).empty()) return result;
  RETURN_IF_ERROR(
      ForTopMembers(body, body.size(), [&](absl::string_view key, Value value) -> absl::Status {
        if (key == "parameters") return ReadParameters(value, result.parameters);
        if (key == "ready") {
          ASSIGN_OR_RETURN(result.ready, Take(value.get_bool(), "true or false"));
        }
        return absl::OkStatus();
      }));
  return result;
}

}  // namespace inferry
