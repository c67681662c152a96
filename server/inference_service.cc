#include "server/inference_service.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "server/infer_codec.h"
#include "server/model_description.h"
#include "spdlog/spdlog.h"

namespace inferry {

bool InferenceService::IsReady() const {
  return models_.finished_loading() &&
         std::ranges::any_of(models_.Loaded(), [&](const ServedModel& model) {
           return scheduler_.IsReady(*model.hosted);
         });
}

bool InferenceService::IsModelReady(absl::string_view name, absl::string_view version) const {
  const absl::StatusOr<ServedModel> model = models_.Find(name, version);
  return model.ok() && scheduler_.IsReady(*model->hosted);
}

inference::ServerMetadataResponse InferenceService::ServerMetadata() {
  inference::ServerMetadataResponse response;
  response.set_name("inferry");
  response.set_version(INFERRY_VERSION);
  response.add_extensions("model_configuration");
  response.add_extensions("schedule_policy");
  response.add_extensions("statistics");
  return response;
}

absl::Status InferenceService::ModelMetadata(const inference::ModelMetadataRequest& request,
                                             inference::ModelMetadataResponse& response) const {
  ASSIGN_OR_RETURN(const ServedModel model, models_.Find(request.name(), request.version()));
  response = DescribeMetadata(model);
  return absl::OkStatus();
}

absl::Status InferenceService::ModelConfig(const inference::ModelConfigRequest& request,
                                           inference::ModelConfigResponse& response) const {
  ASSIGN_OR_RETURN(const ServedModel model, models_.Find(request.name(), request.version()));
  *response.mutable_config() = DescribeConfig(model);
  return absl::OkStatus();
}

absl::Status InferenceService::ModelStatistics(const inference::ModelStatisticsRequest& request,
                                               inference::ModelStatisticsResponse& response) const {
  std::vector<ServedModel> chosen = models_.Loaded();
  if (!request.name().empty()) {
    ASSIGN_OR_RETURN(const ServedModel model, models_.Find(request.name(), request.version()));
    chosen = {model};
  }
  for (const ServedModel& model : chosen) {
    inference::ModelStatistics& statistics = *response.add_model_stats();
    statistics = models_.metrics().statistics(model.settings->name).Snapshot();
    statistics.set_name(model.settings->name);
    statistics.set_version(kModelVersion);
  }
  return absl::OkStatus();
}

void InferenceService::Infer(const inference::ModelInferRequest& request, const Call& call,
                             inference::ModelInferResponse& response,
                             std::function<void(const absl::Status&)> done) {
  const TimePoint start = Clock::now();
  Metrics& metrics = models_.metrics();
  const absl::StatusOr<ServedModel> model =
      models_.Find(request.model_name(), request.model_version());
  if (!model.ok()) {
    spdlog::debug("request {} failed: {}", Quoted(request.id()),
                  std::string(model.status().message()));
    if (absl::IsNotFound(model.status())) {
      metrics.OnUnknownModel();
    } else {
      metrics.OnRequest(request.model_name(), model.status(), Clock::now() - start);
    }
    return done(model.status());
  }

  absl::StatusOr<DecodedRequest> decoded =
      DecodeRequest(request, model->signature(), model->max_batch_size());
  const auto held_bytes = static_cast<int64_t>(request.SpaceUsedLong());
  trimmer_.Count(held_bytes);
  auto finish = [this, &request, &response, &metrics, start, held_bytes, model = *model,
                 done = std::move(done),
                 narrowed = decoded.ok() ? decoded->narrowed : std::vector<Tensor>(),
                 outputs = decoded.ok() ? decoded->outputs : std::vector<size_t>()](
                    const absl::StatusOr<Response>& result) {
    const std::string& name = model.settings->name;
    if (result.ok()) {
      response.set_model_name(name);
      response.set_model_version(kModelVersion);
      response.set_id(request.id());
      EncodeResponse(*result, model.signature(), outputs, response);
    } else {
      spdlog::debug("model {}: request {} failed: {}", name, Quoted(request.id()),
                    std::string(result.status().message()));
    }
    metrics.OnRequest(name, result, Clock::now() - start);
    trimmer_.Count(-held_bytes);
    done(result.ok() ? absl::OkStatus()
                     : Annotate(result.status(), absl::StrCat("model ", Quoted(name))));
  };
  if (!decoded.ok()) return finish(decoded.status());
  const Urgency urgency = {decoded->priority, call.deadline,
                           decoded->timeout ? start + *decoded->timeout : kNever};
  scheduler_.Submit(*model->hosted,
                    std::make_unique<Request>(Request{.shape = std::move(decoded->shape),
                                                      .inputs = std::move(decoded->inputs),
                                                      .done = std::move(finish),
                                                      .urgency = urgency,
                                                      .cancelled = call.cancelled,
                                                      .held_bytes = held_bytes}));
}

}  // namespace inferry
