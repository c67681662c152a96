#include "server/frontends/http/json_writer.h"

#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/base/file.h"
#include "engine/tensor/element_type.h"
#include "engine/tensor/string_elements.h"
#include "engine/tensor/tensor.h"
#include "google/protobuf/text_format.h"
#include "nlohmann/json.hpp"

namespace inferry {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// `index` is -1 for a field that is not repeated.
std::string ValueToJson(const Message& message, const FieldDescriptor* field, int index) {
  const auto& values = *message.GetReflection();
  const bool one = index < 0;
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ToJson(one ? values.GetMessage(message, field)
                        : values.GetRepeatedMessage(message, field, index));
    case FieldDescriptor::CPPTYPE_STRING:
      return JsonString(one ? values.GetString(message, field)
                            : values.GetRepeatedString(message, field, index));
    case FieldDescriptor::CPPTYPE_ENUM:
      return JsonString(
          (one ? values.GetEnum(message, field) : values.GetRepeatedEnum(message, field, index))
              ->name());
    default:
      std::string text;  // Numbers and bools are written alike in both formats.
      google::protobuf::TextFormat::PrintFieldValueToString(message, field, index, &text);
      return text;
  }
}

std::string FieldToJson(const Message& message, const FieldDescriptor* field) {
  if (!field->is_repeated()) return ValueToJson(message, field, -1);
  std::vector<std::string> entries;
  for (int i = 0; i < message.GetReflection()->FieldSize(message, field); ++i) {
    if (!field->is_map()) {
      entries.push_back(ValueToJson(message, field, i));
      continue;
    }
    const Message& entry = message.GetReflection()->GetRepeatedMessage(message, field, i);
    entries.push_back(absl::StrCat(ValueToJson(entry, entry.GetDescriptor()->map_key(), -1), ":",
                                   ValueToJson(entry, entry.GetDescriptor()->map_value(), -1)));
  }
  return absl::StrCat(field->is_map() ? "{" : "[", absl::StrJoin(entries, ","),
                      field->is_map() ? "}" : "]");
}

// JSON has no way to write NaN and the infinities. These are Python's and Triton's.
template <typename T>
void AppendNumber(T value, std::string& json) {
  if (!std::isfinite(value)) {
    json += std::isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity";
    return;
  }
  std::array<char, 32> text;
  char* end = std::to_chars(text.begin(), text.end(), value).ptr;
  json.append(text.data(), end);
  // Clients that go by the text would otherwise make integers of these, and lose the sign of zero.
  if (std::is_floating_point_v<T> &&
      std::none_of(text.data(), end, [](char letter) { return letter == '.' || letter == 'e'; }))
    json += ".0";
}

void AppendElements(const Tensor& tensor, std::string& json) {
  if (tensor.dtype() == DType::kFloat16) return AppendElements(ToFloats(tensor), json);
  VisitNumberType(tensor.dtype(), [&]<typename T>(T) {
    for (const T value : tensor.values<T>()) {
      if (tensor.dtype() == DType::kBool) {
        json += value != 0 ? "true" : "false";
      } else {
        AppendNumber(value, json);
      }
      json += ',';
    }
  });
}

void AppendStrings(absl::string_view bytes, std::string& json) {
  const ByteSpans raw = {AsBytes(bytes)};
  ByteSpanReader reader(raw);
  std::string storage;
  while (const std::optional<ByteSpans> element = ReadElement(reader))
    absl::StrAppend(&json, JsonString(Contiguous(*element, storage)), ",");
}

void CloseList(std::string& json, char bracket) {
  if (json.back() == ',') json.pop_back();
  json += bracket;
}

}  // namespace

std::string JsonString(absl::string_view text) {
  return nlohmann::json(std::string(text))
      .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string JsonArray(const Tensor& tensor) {
  std::string json = "[";
  AppendElements(tensor, json);
  CloseList(json, ']');
  return json;
}

std::string ToJson(const Message& message) {
  std::string json = "{";
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    if (field->has_presence() && !message.GetReflection()->HasField(message, field)) continue;
    absl::StrAppend(&json, "\"", field->name(), "\":", FieldToJson(message, field), ",");
  }
  CloseList(json, '}');
  return json;
}

size_t MostJsonBytes(const inference::ModelInferResponse& response,
                     const std::function<bool(const std::string&)>& is_binary) {
  size_t bytes = 0;
  for (int i = 0; i < response.outputs_size(); ++i) {
    const auto& output = response.outputs(i);
    // A float has at most 15 characters and its comma, and so has a half. A bool or an escape
    // has 6.
    const size_t factor = output.datatype() == "FP32" ? 4 : output.datatype() == "FP16" ? 8 : 6;
    if (!is_binary(output.name())) bytes += factor * response.raw_output_contents(i).size();
  }
  return bytes;
}

HttpResponse WriteInferResponse(inference::ModelInferResponse& response,
                                const std::function<bool(const std::string&)>& is_binary) {
  HttpResponse http = HttpResponse::Json("");
  std::string json = absl::StrCat("{\"model_name\":", JsonString(response.model_name()),
                                  ",\"model_version\":", JsonString(response.model_version()),
                                  ",\"id\":", JsonString(response.id()), ",\"parameters\":{");
  for (const auto& [key, value] : response.parameters())
    absl::StrAppend(&json, JsonString(key), ":",
                    value.has_string_param() ? JsonString(value.string_param())
                                             : absl::StrCat(value.int64_param()),
                    ",");
  CloseList(json, '}');
  json += ",\"outputs\":[";
  json.reserve(json.size() + MostJsonBytes(response, is_binary));  // Growing would copy it.
  for (int i = 0; i < response.outputs_size(); ++i) {
    const auto& output = response.outputs(i);
    std::string& bytes = *response.mutable_raw_output_contents(i);
    absl::StrAppend(&json, "{\"name\":", JsonString(output.name()),
                    ",\"datatype\":", JsonString(output.datatype()), ",\"shape\":[",
                    absl::StrJoin(output.shape(), ","), "],");
    if (is_binary(output.name())) {
      absl::StrAppend(&json, "\"parameters\":{\"binary_data_size\":", bytes.size(), "}},");
      http.body.push_back(std::move(bytes));
      continue;
    }
    json += "\"data\":[";
    if (const std::optional<DType> dtype = DTypeFromName(output.datatype())) {
      AppendElements({*dtype, Shape(output.shape().begin(), output.shape().end()),
                      reinterpret_cast<std::byte*>(bytes.data())},
                     json);
    } else {
      AppendStrings(bytes, json);
    }
    CloseList(json, ']');
    json += "},";
  }
  CloseList(json, ']');
  json += '}';
  if (http.body.size() > 1)
    http.headers = {{"Content-Type", "application/octet-stream"},
                    {"Inference-Header-Content-Length", absl::StrCat(json.size())}};
  http.body[0] = std::move(json);
  return http;
}

}  // namespace inferry
