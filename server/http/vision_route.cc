#include "server/http/vision_route.h"

#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "engine/core/file.h"
#include "engine/core/status_macros.h"
#include "server/http/form.h"
#include "server/http/json_writer.h"
#include "server/photo/photo_request.h"

namespace inferry {
namespace {

struct Exchange {
  HttpCall call;
  uint32_t photo_size = 0;
  inference::ModelInferRequest request;
  inference::ModelInferResponse response;
};

// A body that is no form is the photo. Its numbers can then be in the query, as they can anyway.
absl::StatusOr<Form> FieldsOf(const HttpRequest& request) {
  const std::string* type = request.Header("content-type");
  Form form;
  if (type != nullptr && IsForm(*type)) {
    ASSIGN_OR_RETURN(form, ReadForm(*type, request.body));
  } else if (!request.body.empty()) {
    form["image"] = request.body;
  }
  using Pair = std::pair<absl::string_view, absl::string_view>;
  const Pair target = absl::StrSplit(request.target, absl::MaxSplits('?', 1));
  for (const absl::string_view entry : absl::StrSplit(target.second, '&')) {
    const Pair field = absl::StrSplit(entry, '=');
    if (field.first == "min_confidence" || field.first == "max_results") form.emplace(field);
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
                    const std::shared_ptr<Exchange>& exchange) {
  HttpCall& call = exchange->call;
  const absl::StatusOr<Form> form = FieldsOf(call.request);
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

  inference::ModelInferRequest& request = exchange->request;
  ASSIGN_OR_RETURN(*request.mutable_model_name(),
                   call.model.empty() ? service.DefaultDetector() : call.model);
  request.add_inputs()->set_datatype("BYTES");
  request.add_outputs()->set_name(kAnswerOutput);
  for (const char* key : {"min_confidence", "max_results"}) {
    if (form->contains(key))
      (*request.mutable_parameters())[key].set_string_param(std::string(form->at(key)));
  }
  exchange->photo_size = photo->second.size();
  const auto* size = reinterpret_cast<const std::byte*>(&exchange->photo_size);
  call.request.buffer_claim.reset();  // The queue's limits take over.
  service.Infer(request,
                {.cancelled = call.cancelled,
                 .raw_inputs = {{{size, sizeof(uint32_t)}, AsBytes(photo->second)}},
                 .other_bytes = static_cast<int64_t>(call.request.body.size())},
                exchange->response, [exchange](const absl::Status& status) {
                  exchange->call.respond(
                      status.ok()
                          ? HttpResponse::Json(
                                exchange->response.raw_output_contents(0).substr(sizeof(uint32_t)))
                          : AsVisionError(HttpResponse::Error(status)));
                });
  return absl::OkStatus();
}

}  // namespace

void HandleVision(InferenceService& service, const Access& access, HttpCall call) {
  const auto exchange = std::make_shared<Exchange>(Exchange{std::move(call)});
  if (const absl::Status status = Submit(service, access, exchange); !status.ok())
    exchange->call.respond(AsVisionError(HttpResponse::Error(status)));
}

HttpResponse AsVisionError(HttpResponse error) {
  error.body[0].insert(1, "\"success\":false,\"predictions\":[],");
  return error;
}

}  // namespace inferry
