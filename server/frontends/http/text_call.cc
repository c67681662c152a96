#include "server/frontends/http/text_call.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "server/base/within_memory.h"
#include "server/frontends/http/json_writer.h"
#include "server/text/text_model.h"

namespace inferry {
namespace {

constexpr int64_t kLongestQuickAnswer = 8192;

}  // namespace

HttpResponse AsTextError(TextDialect dialect, HttpResponse error) {
  const std::string message = JsonString(error.cause.message());
  if (dialect == TextDialect::kTei) {
    if (absl::IsInvalidArgument(error.cause) && error.status == 400) error.status = 422;
    const char* type = error.status == 503   ? "Overloaded"
                       : error.status >= 500 ? "Backend"
                                             : "Validation";
    error.body = {absl::StrCat(R"({"error":)", message, R"(,"error_type":")", type, "\"}")};
  } else {
    error.body = {absl::StrCat(R"({"error":{"message":)", message, R"(,"type":")",
                               error.status >= 500 ? "server_error" : "invalid_request_error",
                               R"(","param":null,"code":)",
                               error.status == 404 ? "\"model_not_found\"" : "null", "}}")};
  }
  return error;
}

Tensor TextCall::Results::Row(size_t row) const {
  const Shape shape = {values.shape()[1]};
  return {values.dtype(), shape,
          const_cast<std::byte*>(&values.bytes()[row * ByteCount(values.dtype(), shape)])};
}

void TextCall::Start(InferenceService& service, const Offload& offload, TextDialect dialect,
                     Handler handler, HttpCall call) {
  const auto self = std::make_shared<TextCall>(service, offload, dialect, std::move(call));
  const auto attempt = [self](const std::function<absl::Status()>& step) {
    const absl::Status status = WithinMemory([&] { return ReadingJson(step); });
    if (status.ok()) return true;
    if (self->call_.request.method == "POST") self->service_.CountRefusal(self->name_, status);
    self->Fail(status);
    return false;
  };
  if (!attempt([&] { return self->Parse(); })) return;
  const auto run = [attempt, self, handler] { attempt([&] { return handler(*self); }); };
  if (!service.repository().IsComing(self->name_)) return run();
  service.repository().WhenLoaded(self->name_, [&offload, run] { offload(run); });
}

absl::Status TextCall::Parse() {
  HttpRequest& request = call_.request;
  name_ = call_.model;
  if (request.method != "POST") return absl::OkStatus();
  // Each value takes a node and perhaps a string.
  constexpr int64_t kValueBytes = 96;
  const int64_t values =
      std::ranges::count_if(request.body, [](char c) { return c == ',' || c == '[' || c == '{'; });
  RETURN_IF_ERROR(request.memory.Resize(3 * std::ssize(request.body) + kValueBytes * values,
                                        "reading the JSON"));
  ASSIGN_OR_RETURN(body_, ParseJson(request.body));
  if (!body_.is_object()) return InvalidArgument("the body must be a JSON object");
  if (name_.empty()) name_ = MemberOr<std::string>(body_, "model", "");
  // Clients are often given the name on the hub, with its owner.
  name_ = name_.substr(name_.rfind('/') + 1);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const ServedModel>> TextCall::FindModel(
    std::vector<TextTask> tasks) {
  const auto suits = [&](const ServedModel& model) {
    return model.settings.text != nullptr &&
           (tasks.empty() || std::ranges::count(tasks, model.settings.text->task) > 0);
  };
  const std::string kind = tasks.empty() ? "text" : NameOf(tasks[0]);
  if (name_.empty()) {
    std::vector<ModelSettings> found;
    for (const auto& [name, row] : models().Rows()) {
      if (!row.serving.empty() && suits(*row.serving.rbegin()->second)) found.push_back({name});
    }
    if (found.empty()) return absl::NotFoundError(absl::StrCat("no ", kind, " model is ready"));
    // Vectors of the wrong model would spoil an index without a sign.
    if (found.size() > 1)
      return InvalidArgument("name one of ", QuotedNames(found),
                             " in \"model\", or in the path as /models/NAME/embed");
    name_ = found[0].name;
  }
  ASSIGN_OR_RETURN(std::shared_ptr<const ServedModel> model, models().Find(name_, ""));
  if (!suits(*model)) return InvalidArgument("model ", Quoted(name_), " is no ", kind, " model");
  return model;
}

absl::StatusOr<std::vector<absl::string_view>> TextCall::TextsIn(const char* key) const {
  std::vector<absl::string_view> texts;
  // A string iterates as a list of itself.
  for (const nlohmann::json& entry : body_.at(key)) {
    const nlohmann::json& text = entry.is_object() ? entry.at("text") : entry;
    if (text.is_number() || (text.is_array() && !text.empty() && text[0].is_number()))
      return InvalidArgument(key,
                             " has token ids, which are likely another tokenizer's; send text. In "
                             "LangChain, set check_embedding_ctx_length=False");
    if (!text.is_string()) return InvalidArgument(key, " must be a string or a list of strings");
    texts.emplace_back(text.get_ref<const std::string&>());
  }
  if (texts.empty()) return InvalidArgument(key, " is empty");
  return texts;
}

void TextCall::Infer(const std::vector<absl::string_view>& texts,
                     const std::vector<absl::string_view>& pairs, const Writer& write) {
  InferRequest request = {.cancelled = call_.cancelled, .held_bytes = call_.request.memory.bytes()};
  for (const auto& [name, list] : {std::pair(kTextInput, &texts), {kPairInput, &pairs}}) {
    if (list->empty()) continue;
    request.inputs.push_back({name, InferTensor::kBytes, {std::ssize(*list)}});
    request.inputs.back().BorrowElements(*list);
  }
  request.parameters["normalize"] = true;
  for (const char* key : {"dimensions", "normalize", "prompt_name", "raw_scores", "truncate",
                          "truncation_direction"}) {
    const auto value = body_.find(key);
    if (value == body_.end() || value->is_null()) continue;
    request.parameters[key] =
        value->is_boolean()  ? Parameter(value->get<bool>())
        : value->is_string() ? Parameter(absl::string_view(value->get_ref<const std::string&>()))
                             : Parameter(value->get<double>());
  }
  call_.request.HandOverBody();
  service_.Infer(name_, "", std::move(request),
                 [self = shared_from_this(), write](absl::StatusOr<InferResponse> response) {
                   if (!response.ok()) return self->Fail(response.status());
                   // This is the scheduler's thread, which has time only for a short answer.
                   if (response->memory.bytes() <= kLongestQuickAnswer)
                     return self->Finish(write, *response);
                   self->offload_([self, write, result = *std::move(response)] {
                     self->Finish(write, result);
                   });
                 });
}

void TextCall::Finish(const Writer& write, const InferResponse& response) {
  // A number's text, and a copy of that as the answer grows.
  constexpr int64_t kGrowth = 10;
  if (const absl::Status room =
          response.memory.Resize(kGrowth * response.memory.bytes(), "writing the answer");
      !room.ok())
    return Fail(room);
  const std::vector<Tensor> outputs = response.Tensors();
  Results results = {outputs[0]};
  if (!std::ranges::all_of(outputs[0].values<float>(),
                           [](float value) { return std::isfinite(value); }))
    return Fail(absl::InternalError("the model has given a number that is not finite"));
  for (size_t i = 0; i < outputs[1].values<int32_t>().size(); ++i) {
    results.tokens += outputs[1].values<int32_t>()[i];
    if (outputs[2].values<uint8_t>()[i] != 0) results.truncated.push_back(i);
  }
  // Vectors hardly compress, and most clients accept gzip without being asked.
  HttpResponse http = HttpResponse::Json(write(results));
  http.headers["X-Truncated-Inputs"] = absl::StrCat(results.truncated.size());
  http.memory = response.memory;
  call_.respond(std::move(http));
}

void TextCall::Answer(std::string json) {
  HttpResponse response = HttpResponse::Json(std::move(json));
  response.memory = NewClaim();
  call_.respond(std::move(response));
}

void TextCall::Fail(const absl::Status& status) {
  call_.respond(AsTextError(dialect_, HttpResponse::Error(status)));
}

std::vector<size_t> BestFirst(absl::Span<const float> scores) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return scores[i]; });
  return order;
}

}  // namespace inferry
