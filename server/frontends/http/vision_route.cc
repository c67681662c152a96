#include "server/frontends/http/vision_route.h"

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "engine/base/status_macros.h"
#include "engine/tensor/string_elements.h"
#include "server/frontends/http/form.h"
#include "server/frontends/http/json_writer.h"
#include "server/vision/postprocess/answer.h"

namespace inferry {
namespace {

constexpr const char* kLimitFields[] = {"min_confidence", "max_results"};

using Pair = std::pair<absl::string_view, absl::string_view>;

// Of `name=value&...`, and not yet decoded.
std::optional<absl::string_view> EncodedField(absl::string_view fields, absl::string_view name) {
  for (const absl::string_view entry : absl::StrSplit(fields, '&')) {
    const Pair field = absl::StrSplit(entry, absl::MaxSplits('=', 1));
    if (field.first == name) return field.second;
  }
  return std::nullopt;
}

// A body that is not a form is the image itself. The limit fields may also be in the query.
// `key` stores an api_key that had to be percent-decoded.
absl::StatusOr<Form> FieldsOf(const HttpCall& call, std::string& key) {
  constexpr size_t kLongestPlainForm = 4096;
  const HttpRequest& request = call.request;
  const std::string* type = request.Header("content-type");
  Form form;
  if (request.body.empty()) return form;
  if (type != nullptr && IsForm(*type)) {
    ASSIGN_OR_RETURN(form, ReadForm(*type, request.body));
  } else if (call.model == "list" && request.body.size() <= kLongestPlainForm &&
             !ImageFile::Recognizes(request.body)) {
    // With no file to send, clients write the other kind of form.
    form["api_key"] = key = PercentDecoded(EncodedField(request.body, "api_key").value_or(""));
  } else {
    form["image"] = request.body;
  }
  const Pair target = absl::StrSplit(request.target, absl::MaxSplits('?', 1));
  for (const char* name : kLimitFields) {
    if (const auto value = EncodedField(target.second, name)) form.emplace(name, *value);
  }
  return form;
}

absl::Status CheckToken(const Access& access, const HttpRequest& request,
                        const absl::StatusOr<Form>& form) {
  const std::string* header = request.Header("authorization");
  absl::Status status = access.Check(Right::kUse, header == nullptr ? "" : *header);
  if (status.ok()) return status;
  if (form.ok() && form->contains("api_key") && !form->at("api_key").empty())
    return access.Check(Right::kUse, absl::StrCat("Bearer ", form->at("api_key")));
  return {status.code(),
          absl::StrCat(status.message(), header == nullptr ? " or the field api_key" : "")};
}

absl::Status Submit(InferenceService& service, const Access& access,
                    const std::shared_ptr<HttpCall>& shared_call) {
  HttpCall& call = *shared_call;
  std::string decoded_key;
  const absl::StatusOr<Form> form = FieldsOf(call, decoded_key);
  RETURN_IF_ERROR(CheckToken(access, call.request, form));
  RETURN_IF_ERROR(form.status());
  const auto photo = form->find("image");
  if (photo == form->end() && call.model == "list") {
    const auto quote = [](std::string* json, const std::string& name) {
      *json += JsonString(name);
    };
    call.respond(HttpResponse::Json(absl::StrCat(
        "{\"success\":true,\"models\":[", absl::StrJoin(service.Detectors(), ",", quote), "]}")));
    return absl::OkStatus();
  }
  if (photo == form->end())
    return InvalidArgument("the photo is missing or empty; send it in the form field \"image\", ",
                           "as curl -F image=@photo.jpg does");

  ASSIGN_OR_RETURN(const std::string model,
                   call.model.empty() ? service.ChooseDetector() : call.model);
  InferRequest request = {.inputs = {{"image", InferTensor::kBytes, {1}}},
                          .outputs = {{kAnswerOutput}},
                          .cancelled = call.cancelled,
                          .held_bytes = static_cast<int64_t>(call.request.body.size())};
  request.inputs[0].BorrowElements({photo->second});
  for (const char* key : kLimitFields) {
    if (form->contains(key)) request.parameters[key] = form->at(key);
  }
  // Frigate always sends this field.
  request.parameters[kClientParameter] =
      absl::string_view(form->contains("api_key") ? kFrigateClient : kDeepStackClient);
  call.request.HandOverBody();
  service.Infer(
      model, "", std::move(request), [shared_call](const absl::StatusOr<InferResponse>& response) {
        if (!response.ok())
          return shared_call->respond(AsVisionError(HttpResponse::Error(response.status())));
        const ByteSpans json = response->outputs[0].OnlyElement().value_or(ByteSpans());
        shared_call->respond(HttpResponse::Json(Concatenate(json)));
      });
  return absl::OkStatus();
}

}  // namespace

void HandleVision(InferenceService& service, const Access& access, HttpCall call) {
  // The request points into the body.
  const auto shared_call = std::make_shared<HttpCall>(std::move(call));
  const absl::Status status = Submit(service, access, shared_call);
  if (status.ok()) return;
  service.CountRefusal(shared_call->model, status);
  shared_call->respond(AsVisionError(HttpResponse::Error(status)));
}

HttpResponse AsVisionError(HttpResponse error) {
  error.body[0].insert(1, "\"success\":false,\"predictions\":[],");
  return error;
}

}  // namespace inferry
