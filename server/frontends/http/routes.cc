#include "server/frontends/http/routes.h"

#include <memory>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "server/frontends/http/form.h"
#include "server/frontends/http/json_reader.h"
#include "server/frontends/http/json_writer.h"
#include "server/frontends/http/openapi.h"
#include "server/frontends/http/page_files.h"
#include "server/frontends/http/vision_route.h"
#include "server/frontends/net/compression.h"
#include "server/kserve/calls.h"

namespace inferry {
namespace {

constexpr size_t kLongestQuickForm = size_t{1} << 20;

constexpr std::pair<const char*, const char*> kMissingExtensions[] = {
    {"v2/systemsharedmemory/*", "system_shared_memory"},
    {"v2/cudasharedmemory/*", "cuda_shared_memory"},
    {"v2/trace/*", "trace"},
    {"v2/models/{model}/trace/*", "trace"},
    {"v2/logging", "logging"},
    {"v2/models/{model}/generate", "generate"},
    {"v2/models/{model}/generate_stream", "generate"}};

// Splits before percent-decoding, so that a name may hold any character.
std::vector<std::string> PathParts(absl::string_view target) {
  std::vector<std::string> parts =
      absl::StrSplit(target.substr(0, target.find('?')), '/', absl::SkipEmpty());
  for (std::string& part : parts) part = PercentDecoded(part);
  return parts;
}

bool Matches(const std::vector<std::string>& pattern, const std::vector<std::string>& parts) {
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == "*") return true;
    if (i == parts.size() || (!pattern[i].starts_with("{") && pattern[i] != parts[i])) return false;
  }
  return pattern.size() == parts.size();
}

HttpResponse Reply(const absl::Status& status, std::string json) {
  return status.ok() ? HttpResponse::Json(std::move(json)) : HttpResponse::Error(status);
}

// Triton's clients read the status, and KServe's the body.
HttpResponse Readiness(const std::string& members, const absl::Status& status) {
  HttpResponse response = HttpResponse::Json(absl::StrCat(
      "{", members,
      "\"ready\":", status.ok() ? "true" : "false,\"error\":" + JsonString(status.message()), "}"));
  if (!status.ok()) response.status = 400;
  return response;
}

template <typename Request>
Request Naming(const HttpCall& call) {
  Request request;
  request.set_name(call.model);
  request.set_version(call.version);
  return request;
}

// Covers all models if the path names none.
void AnswerStatistics(const InferenceService& service, const HttpCall& call) {
  inference::ModelStatisticsResponse response;
  const absl::Status status =
      kserve::ModelStatistics(service, Naming<inference::ModelStatisticsRequest>(call), response);
  call.respond(Reply(status, ToJson(response)));
}

template <typename Request>
void Control(InferenceService& service,
             void (*change)(InferenceService&, const Request&, kserve::Done), HttpCall call) {
  const absl::StatusOr<RepositoryBody> body = ReadRepositoryBody(call.request.body);
  if (!body.ok()) return call.respond(HttpResponse::Error(body.status()));
  Request request;
  request.set_model_name(call.model);
  for (const auto& [key, value] : body->parameters) {
    auto& parameter = (*request.mutable_parameters())[key];
    if (value.has_string_param()) parameter.set_string_param(value.string_param());
  }
  change(service, request, [respond = std::move(call.respond)](const absl::Status& status) {
    // It is not the call that is too large.
    respond(absl::IsResourceExhausted(status) ? HttpResponse::Error(507, status)
                                              : Reply(status, "{}"));
  });
}

bool IsCompressed(const HttpRequest& request) {
  const std::string* encoding = request.Header("content-encoding");
  return encoding != nullptr && !absl::EqualsIgnoreCase(*encoding, "identity");
}

}  // namespace

HttpRoutes::HttpRoutes(InferenceService& service, const Access& access, BrowserGuard guard,
                       size_t request_limit, Offload offload)
    : service_(service),
      access_(access),
      guard_(std::move(guard)),
      request_limit_(request_limit),
      offload_(std::move(offload)) {
  AddServerRoutes();
  AddModelRoutes("v2/models/{model}");
  AddModelRoutes("v2/models/{model}/versions/{version}");
  AddRepositoryRoutes();
  AddVisionRoutes();
  AddPageRoutes();
  AddTextRoutes();
  for (const auto& [path, extension] : kMissingExtensions) {
    Add("", path, Right::kUse, [status = kserve::Unsupported(extension)](const HttpCall& call) {
      call.respond(HttpResponse::Error(status));
    });
  }
}

HttpRoutes::HttpRoutes(InferenceService& service, const Access& access, BrowserGuard guard,
                       Offload offload, std::function<std::string()> metrics_page)
    : service_(service),
      access_(access),
      guard_(std::move(guard)),
      offload_(std::move(offload)),
      advice_("try /metrics") {
  Add("GET", "metrics", Right::kNone, [page = std::move(metrics_page)](const HttpCall& call) {
    call.respond(CompressAsAccepted(
        call.request, {.headers = {{"Content-Type", "text/plain; version=0.0.4; charset=utf-8"}},
                       .body = {page()}}));
  });
}

void HttpRoutes::Add(const std::string& method, const std::string& path, Right right,
                     const std::function<void(HttpCall)>& handler) {
  routes_.push_back({method, absl::StrSplit(path, '/', absl::SkipEmpty()), right, handler});
}

void HttpRoutes::AddServerRoutes() {
  Add("GET", "v2/health/live", Right::kNone,
      [](const HttpCall& call) { call.respond(HttpResponse::Json("{\"live\":true}")); });
  Add("GET", "v2/health/ready", Right::kNone,
      [this](const HttpCall& call) { call.respond(Readiness("", service_.CheckReady())); });
  // Must precede the model routes, which would take "stats" for a model name.
  Add("GET", "v2/models/stats", Right::kUse,
      [this](const HttpCall& call) { AnswerStatistics(service_, call); });
  Add("GET", "openapi.json", Right::kNone,
      [](const HttpCall& call) { call.respond(HttpResponse::Json(kOpenApi)); });
  Add("GET", "v2", Right::kUse, [](const HttpCall& call) {
    call.respond(HttpResponse::Json(ToJson(kserve::ServerMetadata())));
  });
}

void HttpRoutes::AddModelRoutes(const std::string& model) {
  Add("GET", model + "/stats", Right::kUse,
      [this](const HttpCall& call) { AnswerStatistics(service_, call); });
  Add("GET", model, Right::kUse, [this](const HttpCall& call) {
    inference::ModelMetadataResponse response;
    const absl::Status status =
        kserve::ModelMetadata(service_, Naming<inference::ModelMetadataRequest>(call), response);
    call.respond(Reply(status, ToJson(response)));
  });
  routes_.back().needs_model = true;
  Add("GET", model + "/config", Right::kUse, [this](const HttpCall& call) {
    inference::ModelConfigResponse response;
    const absl::Status status =
        kserve::ModelConfig(service_, Naming<inference::ModelConfigRequest>(call), response);
    call.respond(Reply(status, ToJson(response.config())));
  });
  routes_.back().needs_model = true;
  Add("GET", model + "/ready", Right::kUse, [this](const HttpCall& call) {
    call.respond(Readiness(absl::StrCat("\"name\":", JsonString(call.model), ","),
                           service_.CheckModelReady(call.model, call.version)));
  });
  Add("POST", model + "/infer", Right::kUse,
      [this](HttpCall call) { HandleInfer(service_, offload_, request_limit_, std::move(call)); });
  routes_.back().needs_model = true;
}

void HttpRoutes::AddRepositoryRoutes() {
  const auto index = [this](HttpCall call) {
    const absl::StatusOr<RepositoryBody> body = ReadRepositoryBody(call.request.body);
    if (!body.ok()) return call.respond(HttpResponse::Error(body.status()));
    inference::RepositoryIndexRequest request;
    request.set_ready(body->ready);
    inference::RepositoryIndexResponse response;
    const absl::Status status = kserve::RepositoryIndex(service_, request, response);
    const std::string entries =
        absl::StrJoin(response.models(), ",",
                      [](std::string* json, const auto& entry) { *json += ToJson(entry); });
    call.respond(Reply(status, absl::StrCat("[", entries, "]")));
  };
  Add("POST", "v2/repository/index", Right::kUse, index);
  Add("POST", "v2/repository/models/{model}/load", Right::kControl,
      [this](HttpCall call) { Control(service_, kserve::LoadModel, std::move(call)); });
  Add("POST", "v2/repository/models/{model}/unload", Right::kControl,
      [this](HttpCall call) { Control(service_, kserve::UnloadModel, std::move(call)); });
}

void HttpRoutes::AddVisionRoutes() {
  for (const char* path : {"v1/vision/detection", "v1/vision/custom/{model}"}) {
    Add("POST", path, Right::kUse,
        [this](HttpCall call) { HandleVision(service_, access_, std::move(call)); });
    routes_.back().is_vision = true;
  }
  // CodeProject.AI's clients probe these to see whether the server is up.
  Add("GET", "v1/status/ping", Right::kNone,
      [](const HttpCall& call) { call.respond(HttpResponse::Json(R"({"success":true})")); });
  Add("GET", "v1/status/updateavailable", Right::kNone, [](const HttpCall& call) {
    call.respond(HttpResponse::Json(R"({"success":true,"updateAvailable":false})"));
  });
}

void HttpRoutes::AddTextRoutes() {
  const auto add = [this](const char* method, const std::string& path, TextDialect dialect,
                          TextCall::Handler handler) {
    Add(method, path, Right::kUse, [=, this](HttpCall call) {
      TextCall::Start(service_, offload_, dialect, handler, std::move(call));
    });
    routes_.back().dialect = dialect;
  };
  add("POST", "v1/embeddings", TextDialect::kOpenAi, OpenAiEmbeddings);
  add("GET", "v1/models", TextDialect::kOpenAi, OpenAiModels);
  add("GET", "v1/models/{model}", TextDialect::kOpenAi, OpenAiModel);
  for (const char* path : {"v1/rerank", "v2/rerank"})
    add("POST", path, TextDialect::kOpenAi, CohereRerank);
  // Its own routes name no model, so a prefix stands in for a server of that model alone.
  for (const std::string prefix : {"", "models/{model}/"}) {
    add("POST", prefix, TextDialect::kTei, TeiAny);
    add("POST", prefix + "embed", TextDialect::kTei, TeiEmbed);
    add("POST", prefix + "rerank", TextDialect::kTei, TeiRerank);
    add("POST", prefix + "predict", TextDialect::kTei, TeiPredict);
    add("POST", prefix + "tokenize", TextDialect::kTei, TeiTokenize);
    add("GET", prefix + "info", TextDialect::kTei, TeiInfo);
  }
}

void HttpRoutes::AddPageRoutes() {
  for (const auto& [path, response] : PageFiles()) {
    Add("GET", path, Right::kNone,
        [response = response](const HttpCall& call) { call.respond(response); });
  }
  Add("GET", "status", Right::kUse, [this](const HttpCall& call) {
    offload_([this, respond = call.respond] {
      HttpResponse response = HttpResponse::Json(service_.StatusReport());
      response.headers["Cache-Control"] = "no-store";
      respond(std::move(response));
    });
  });
}

const HttpRoutes::Route* HttpRoutes::Find(const HttpRequest& request, HttpCall& call) const {
  const std::vector<std::string> parts = PathParts(request.target);
  const Route* found = nullptr;
  for (const Route& route : routes_) {
    if (!Matches(route.path, parts)) continue;
    if (found == nullptr || (found->path == route.path && route.method == request.method))
      found = &route;
  }
  for (size_t i = 0; found != nullptr && i < found->path.size(); ++i) {
    if (found->path[i] == "{model}") call.model = parts[i];
    if (found->path[i] == "{version}") call.version = parts[i];
  }
  return found;
}

HttpResponse HttpRoutes::Refuse(const HttpRequest& request, HttpResponse error) const {
  HttpCall call;
  const Route* route = Find(request, call);
  // A POST to an unknown path was most likely meant as an inference request too.
  if (request.method == "POST" &&
      (route == nullptr || route->is_vision || route->is_infer() || route->dialect))
    service_.CountRefusal(call.model, error.cause);
  if (route != nullptr && route->dialect) return AsTextError(*route->dialect, std::move(error));
  return request.target.starts_with("/v1/vision/") ? AsVisionError(std::move(error)) : error;
}

std::optional<HttpResponse> HttpRoutes::Refusal(HttpRequest& request) const {
  if (const absl::Status status = guard_.Check(request.Header("host"), request.Header("origin"));
      !status.ok())
    return HttpResponse::Error(status);
  HttpCall call;
  const Route* route = Find(request, call);
  if (request.method == "POST")
    request.memory = service_.Claim(call.model.empty() ? request.target : call.model);
  if (route == nullptr)
    return HttpResponse::Error(absl::NotFoundError(
        absl::StrCat("there is nothing at ", Quoted(request.target), "; ", advice_)));
  if (!route->method.empty() &&
      route->method != (request.method == "HEAD" ? "GET" : request.method)) {
    HttpResponse response =
        HttpResponse::Error(405, InvalidArgument("this path takes ", route->method));
    response.headers["Allow"] = route->method == "GET" ? "GET, HEAD" : route->method;
    return response;
  }
  const std::string* token = request.Header("authorization");
  if (const absl::Status status = access_.Check(route->right, token == nullptr ? "" : *token);
      !status.ok()) {
    if (!route->is_vision || IsCompressed(request)) return HttpResponse::Error(status);
    request.awaits_token = true;
  }
  // This applies even to pages from allowed_hosts.
  if (route->right == Right::kControl && request.Header("origin") != nullptr &&
      access_.Check(route->right, "").ok())
    return HttpResponse::Error(absl::PermissionDeniedError(
        "a web page may load or unload models only with admin_token_file"));
  if (IsCompressed(request)) {
    const std::string encoding = absl::AsciiStrToLower(*request.Header("content-encoding"));
    if (encoding != "gzip" && encoding != "deflate")
      return HttpResponse::Error(415, InvalidArgument("Content-Encoding is ", Quoted(encoding),
                                                      "; it may be gzip or deflate"));
  }
  return std::nullopt;
}

void HttpRoutes::Handle(HttpRequest request, CancelFlag cancelled, Respond respond) const {
  const auto call = std::make_shared<HttpCall>(
      HttpCall{std::move(request), std::move(cancelled), std::move(respond)});
  const Route& route = *Find(call->request, *call);
  const auto run = [this, call, &route] {
    if (IsCompressed(call->request) && route.method == "POST") {
      const HttpRequest& packed = call->request;
      const size_t most =
          packed.body.size() + 2 * MostDecompressed(packed.body.size(), request_limit_);
      const absl::Status room =
          packed.memory.Resize(static_cast<int64_t>(most), "decompressing the request");
      absl::StatusOr<std::string> body = room.ok() ? Decompress(packed.body, request_limit_) : room;
      if (!body.ok())
        return call->respond(Refuse(call->request, HttpResponse::Error(body.status())));
      call->request.body = *std::move(body);
      packed.memory.Set(std::ssize(packed.body));
    }
    route.handler(std::move(*call));
  };
  // A camera's frame must not wait behind other clients' JSON.
  const bool is_frame = route.is_vision && !IsCompressed(call->request) &&
                        call->request.body.size() <= kLongestQuickForm;
  const bool is_quick =
      route.method != "POST" || is_frame || (route.is_infer() && IsQuickToRead(call->request));
  const auto start = [this, run, is_quick] { is_quick ? run() : offload_(run); };
  if (route.is_vision && call->model.empty()) return service_.WhenDetectorIsKnown(start);
  if (!route.needs_model) return start();
  service_.repository().WhenLoaded(call->model, start);
}

}  // namespace inferry
