#include "server/kserve/calls.h"

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "server/base/within_memory.h"
#include "server/kserve/model_description.h"

namespace inferry::kserve {
namespace {

constexpr size_t kLongestConfig = size_t{1} << 20;
constexpr size_t kLongestName = 4096;

absl::Status CheckNames(const std::string& repository, const std::string& model) {
  if (!repository.empty())
    return absl::UnimplementedError("repository_name is not supported; leave it empty");
  if (model.size() > kLongestName)
    return InvalidArgument("the model's name has ", model.size(), " bytes; the limit is ",
                           kLongestName);
  return absl::OkStatus();
}

absl::StatusOr<std::optional<std::string>> ConfigParameter(
    const inference::RepositoryModelLoadRequest& request) {
  RETURN_IF_ERROR(CheckNames(request.repository_name(), request.model_name()));
  std::optional<std::string> config;
  for (const auto& [key, value] : request.parameters()) {
    if (key.starts_with("file:"))
      return absl::UnimplementedError(
          absl::StrCat("the parameter ", Quoted(key),
                       " is refused: no call uploads a file; put it in the repository"));
    if (key != "config") continue;
    if (!value.has_string_param() || value.string_param().size() > kLongestConfig)
      return InvalidArgument("the parameter \"config\" must be a string of at most 1 MiB");
    if (!value.string_param().empty()) config = value.string_param();
  }
  return config;
}

}  // namespace

void Infer(InferenceService& service, const inference::ModelInferRequest& request, const Call& call,
           inference::ModelInferResponse& response, Done done) {
  service.Infer(request.model_name(), request.model_version(),
                WithinMemory([&] { return DecodeRequest(request, call); }),
                [&request, &response, kept = call.answer_memory,
                 done = std::move(done)](absl::StatusOr<InferResponse> result) {
                  if (!result.ok()) return done(result.status());
                  if (kept != nullptr) *kept = result->memory;
                  response.set_model_name(request.model_name());
                  response.set_id(request.id());
                  EncodeResponse(*std::move(result), response);
                  done(absl::OkStatus());
                });
}

bool HasAmpleRoom(const InferenceService& service, const inference::ModelInferRequest& request) {
  const auto outline = WithinMemory([&] { return DecodeOutline(request); });
  return !outline.ok() ||
         service.HasAmpleRoom(request.model_name(), request.model_version(), *outline);
}

inference::ServerMetadataResponse ServerMetadata() {
  inference::ServerMetadataResponse response;
  response.set_name("inferry");
  response.set_version(INFERRY_VERSION);
  for (const char* extension : {"binary_tensor_data", "classification", "model_configuration",
                                "model_repository", "schedule_policy", "statistics"})
    response.add_extensions(extension);
  return response;
}

absl::Status Unsupported(absl::string_view extension) {
  return absl::UnimplementedError(absl::StrCat("the ", extension, " extension is not supported"));
}

absl::Status ModelMetadata(const InferenceService& service,
                           const inference::ModelMetadataRequest& request,
                           inference::ModelMetadataResponse& response) {
  const ModelTable& models = service.repository().table();
  ASSIGN_OR_RETURN(const auto model, models.Find(request.name(), request.version()));
  response = DescribeMetadata(*model);
  for (const auto& [number, unused] : models.RowOf(request.name()).serving) {
    if (request.version().empty() || number == model->version)
      response.add_versions(absl::StrCat(number));
  }
  return absl::OkStatus();
}

absl::Status ModelConfig(const InferenceService& service,
                         const inference::ModelConfigRequest& request,
                         inference::ModelConfigResponse& response) {
  const ModelTable& models = service.repository().table();
  ASSIGN_OR_RETURN(const auto model, models.Find(request.name(), request.version()));
  *response.mutable_config() = DescribeConfig(*model);
  return absl::OkStatus();
}

absl::Status ModelStatistics(const InferenceService& service,
                             const inference::ModelStatisticsRequest& request,
                             inference::ModelStatisticsResponse& response) {
  const ModelTable& models = service.repository().table();
  if (!request.name().empty())
    RETURN_IF_ERROR(models.Find(request.name(), request.version()).status());
  using Rows = std::map<std::string, ModelTable::Row>;
  const Rows rows =
      request.name().empty() ? models.Rows() : Rows{{request.name(), models.RowOf(request.name())}};
  for (const auto& [name, row] : rows) {
    for (const auto& [number, model] : row.serving) {
      if (request.version().empty() || request.version() == absl::StrCat(number))
        *response.add_model_stats() = DescribeStatistics(*model);
    }
  }
  return absl::OkStatus();
}

absl::Status RepositoryIndex(const InferenceService& service,
                             const inference::RepositoryIndexRequest& request,
                             inference::RepositoryIndexResponse& response) {
  RETURN_IF_ERROR(CheckNames(request.repository_name(), ""));
  for (const auto& [name, status] : service.repository().Index()) {
    if (request.ready() && status.state != ModelState::kReady) continue;
    auto& model = *response.add_models();
    model.set_name(name);
    model.set_version(status.version);
    model.set_state(IndexName(status.state));
    model.set_reason(Printable(status.reason));
  }
  return absl::OkStatus();
}

void LoadModel(InferenceService& service, const inference::RepositoryModelLoadRequest& request,
               Done done) {
  absl::StatusOr<std::optional<std::string>> config = ConfigParameter(request);
  if (!config.ok()) return done(config.status());
  service.repository().Load(request.model_name(), *std::move(config), std::move(done));
}

void UnloadModel(InferenceService& service, const inference::RepositoryModelUnloadRequest& request,
                 Done done) {
  if (const absl::Status status = CheckNames(request.repository_name(), request.model_name());
      !status.ok())
    return done(status);
  service.repository().Unload(request.model_name(), std::move(done));
}

}  // namespace inferry::kserve
