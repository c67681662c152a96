#include "server/service/inference_service.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "server/base/within_memory.h"
#include "server/kserve/infer_codec.h"
#include "server/kserve/model_description.h"
#include "server/service/photo_call.h"
#include "server/service/status_report.h"
#include "spdlog/spdlog.h"

namespace inferry {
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

Urgency UrgencyOf(const RequestOptions& options, TimePoint start, TimePoint deadline) {
  return {options.priority, deadline, options.timeout ? start + *options.timeout : kNever};
}

}  // namespace

InferenceService::InferenceService(ModelRepository& repository, Scheduler& scheduler,
                                   Metrics& metrics, const config::Config& config)
    : repository_(repository),
      models_(repository.table()),
      scheduler_(scheduler),
      metrics_(metrics),
      named_detector_(Printable(config.default_detector())),
      max_photo_megapixels_(config.max_photo_megapixels()),
      photos_(config.has_photo_threads() ? config.photo_threads()
                                         : std::clamp<size_t>(UsableCores().size() / 2, 2, 8),
              int64_t{config.max_queue_mb()} << 20) {}

absl::Status InferenceService::CheckReady() const {
  if (is_leaving_) return absl::UnavailableError("the server is shutting down");
  return repository_.IsReady() ? absl::OkStatus() : absl::UnavailableError("no model is ready");
}

absl::Status InferenceService::CheckModelReady(const std::string& name,
                                               absl::string_view version) const {
  ASSIGN_OR_RETURN(const auto model, models_.Find(name, version));
  if (is_leaving_) return CheckReady();
  if (scheduler_.IsReady(*model->hosted)) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("no device has model ", Quoted(name), " warm right now"));
}

inference::ServerMetadataResponse InferenceService::ServerMetadata() {
  inference::ServerMetadataResponse response;
  response.set_name("inferry");
  response.set_version(INFERRY_VERSION);
  for (const char* extension : {"binary_tensor_data", "classification", "model_configuration",
                                "model_repository", "schedule_policy", "statistics"})
    response.add_extensions(extension);
  return response;
}

absl::Status InferenceService::Unsupported(absl::string_view extension) {
  return absl::UnimplementedError(absl::StrCat("the ", extension, " extension is not supported"));
}

absl::Status InferenceService::ModelMetadata(const inference::ModelMetadataRequest& request,
                                             inference::ModelMetadataResponse& response) const {
  ASSIGN_OR_RETURN(const auto model, models_.Find(request.name(), request.version()));
  response = DescribeMetadata(*model);
  for (const auto& [number, unused] : models_.RowOf(request.name()).serving) {
    if (request.version().empty() || number == model->version)
      response.add_versions(absl::StrCat(number));
  }
  return absl::OkStatus();
}

absl::Status InferenceService::ModelConfig(const inference::ModelConfigRequest& request,
                                           inference::ModelConfigResponse& response) const {
  ASSIGN_OR_RETURN(const auto model, models_.Find(request.name(), request.version()));
  *response.mutable_config() = DescribeConfig(*model);
  return absl::OkStatus();
}

absl::Status InferenceService::ModelStatistics(const inference::ModelStatisticsRequest& request,
                                               inference::ModelStatisticsResponse& response) const {
  if (!request.name().empty())
    RETURN_IF_ERROR(models_.Find(request.name(), request.version()).status());
  using Rows = std::map<std::string, ModelTable::Row>;
  const Rows rows = request.name().empty() ? models_.Rows()
                                           : Rows{{request.name(), models_.RowOf(request.name())}};
  for (const auto& [name, row] : rows) {
    for (const auto& [number, model] : row.serving) {
      const std::string version = absl::StrCat(number);
      if (!request.version().empty() && version != request.version()) continue;
      inference::ModelStatistics& statistics = *response.add_model_stats();
      statistics = model->metrics->statistics().Snapshot();
      statistics.set_name(name);
      statistics.set_version(version);
    }
  }
  return absl::OkStatus();
}

std::string InferenceService::StatusReport() const {
  return WriteStatusReport(models_, metrics_, IsReady());
}

std::vector<std::string> InferenceService::Detectors() const { return ListDetectors(models_); }

absl::StatusOr<std::string> InferenceService::ChooseDetector() {
  if (!named_detector_.empty()) return named_detector_;
  // During the start, the first to load would pass for the first by name.
  if (!repository_.IsReady()) return absl::UnavailableError("the models are not ready");
  return default_detector_.Choose(models_);
}

absl::Status InferenceService::RepositoryIndex(const inference::RepositoryIndexRequest& request,
                                               inference::RepositoryIndexResponse& response) const {
  RETURN_IF_ERROR(CheckNames(request.repository_name(), ""));
  response = repository_.Index(request.ready());
  return absl::OkStatus();
}

void InferenceService::LoadModel(const inference::RepositoryModelLoadRequest& request, Done done) {
  absl::StatusOr<std::optional<std::string>> config = ConfigParameter(request);
  if (!config.ok()) return done(config.status());
  repository_.Load(request.model_name(), *std::move(config), std::move(done));
}

void InferenceService::UnloadModel(const inference::RepositoryModelUnloadRequest& request,
                                   Done done) {
  if (const absl::Status status = CheckNames(request.repository_name(), request.model_name());
      !status.ok())
    return done(status);
  repository_.Unload(request.model_name(), std::move(done));
}

bool InferenceService::HasAmpleRoom(const inference::ModelInferRequest& request) const {
  const auto model = models_.Find(request.model_name(), request.model_version());
  if (!model.ok()) return true;
  const auto bytes = static_cast<int64_t>(request.SpaceUsedLong());
  // Those that are being decoded may all be on their way to this queue.
  if (IsPhotoRequest(request))
    return photos_.HasAmpleRoom(bytes) &&
           scheduler_.HasAmpleRoom(*(*model)->hosted, photos_.CountUnfinished() + 1, bytes);
  const bool has_rows = (*model)->signature().batched && request.inputs_size() > 0 &&
                        request.inputs(0).shape_size() > 0;
  const int64_t items =
      has_rows ? std::clamp<int64_t>(request.inputs(0).shape(0), 1, kMaxElements) : 1;
  return scheduler_.HasAmpleRoom(*(*model)->hosted, items, bytes);
}

void InferenceService::CountRefusal(const std::string& model, const absl::Status& status) {
  const bool is_known = !model.empty() && !absl::IsNotFound(status) &&
                        !absl::IsNotFound(models_.Find(model, "").status());
  metrics_.Requests(is_known ? model : "", status.code()).Increment();
  failures_.Add(is_known ? model : "", status);
}

void InferenceService::Infer(const inference::ModelInferRequest& request, const Call& call,
                             inference::ModelInferResponse& response, Done done) {
  const TimePoint start = Clock::now();
  const auto found = models_.Find(request.model_name(), request.model_version());
  if (!found.ok()) {
    spdlog::debug("request {} failed: {}", Quoted(request.id()),
                  std::string(found.status().message()));
    CountRefusal(request.model_name(), found.status());
    return done(found.status());
  }
  const std::shared_ptr<const ServedModel>& model = *found;
  const int64_t held_bytes = static_cast<int64_t>(request.SpaceUsedLong()) + call.other_bytes;
  auto finish = Begin(model, request, held_bytes, start, response, std::move(done));
  if (IsPhotoRequest(request)) {
    absl::StatusOr<PhotoRequest> photo =
        DecodePhotoRequest(request, call.raw_inputs, *model, call.photo_client);
    if (!photo.ok()) return finish(photo.status());
    const Urgency urgency = UrgencyOf(photo->options, start, call.deadline);
    return StartPhotoCall({*model, *std::move(photo), max_photo_megapixels_, start, urgency,
                           call.cancelled, held_bytes, response, std::move(finish)},
                          photos_, scheduler_);
  }

  absl::StatusOr<DecodedRequest> decoded = DecodeRequest(request, call.raw_inputs, *model);
  if (!decoded.ok()) return finish(decoded.status());
  const Urgency urgency = UrgencyOf(decoded->options, start, call.deadline);
  auto answer = [&response, &served = *model, finish = std::move(finish),
                 narrowed = std::move(decoded->narrowed),
                 outputs =
                     std::move(decoded->options.outputs)](const absl::StatusOr<Response>& result) {
    const absl::Status status = WithinMemory([&] {
      return result.ok() ? EncodeResponse(*result, served, outputs, response) : result.status();
    });
    return status.ok() ? finish(result) : finish(status);
  };
  scheduler_.Submit(*model->hosted,
                    std::make_unique<Request>(Request{.shape = std::move(decoded->shape),
                                                      .inputs = std::move(decoded->inputs),
                                                      .done = std::move(answer),
                                                      .urgency = urgency,
                                                      .cancelled = call.cancelled,
                                                      .held_bytes = held_bytes}));
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): it loses track of a moved std::function.

std::function<void(const absl::StatusOr<Response>&)> InferenceService::Begin(
    std::shared_ptr<const ServedModel> model, const inference::ModelInferRequest& request,
    int64_t held_bytes, TimePoint start, inference::ModelInferResponse& response, Done done) {
  trimmer_.Count(held_bytes);
  return [this, &request, &response, start, held_bytes, model = std::move(model),
          done = std::move(done)](const absl::StatusOr<Response>& result) {
    const std::string& name = model->settings.name;
    if (result.ok()) {
      response.set_model_name(name);
      response.set_model_version(absl::StrCat(model->version));
      response.set_id(request.id());
    } else {
      spdlog::debug("model {}: request {} failed: {}", name, Quoted(request.id()),
                    std::string(result.status().message()));
      failures_.Add(name, result.status());
    }
    model->metrics->OnRequest(result, Clock::now() - start);
    trimmer_.Count(-held_bytes);
    done(result.ok() ? absl::OkStatus()
                     : Annotate(result.status(), absl::StrCat("model ", Quoted(name))));
  };
}

}  // namespace inferry
