#include "server/service/inference_service.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "server/base/within_memory.h"
#include "server/service/status_report.h"
#include "spdlog/spdlog.h"

namespace inferry {

InferenceService::InferenceService(ModelRepository& repository, Scheduler& scheduler,
                                   Metrics& metrics, const config::Config& config)
    : repository_(repository),
      models_(repository.table()),
      scheduler_(scheduler),
      metrics_(metrics),
      named_detector_(Printable(config.default_detector())) {
  repository.ensembles().set_router(*this);
}

void InferenceService::Infer(const std::string& name, absl::string_view version,
                             absl::StatusOr<InferRequest> request, InferDone done) {
  if (request.ok()) {
    request->memory = Claim(name);
    if (const absl::Status room = request->memory.Resize(request->held_bytes, "the request");
        !room.ok())
      request = room;
  }
  if (!request.ok() || !repository_.IsComing(name))
    return Run(name, version, std::move(request), std::move(done));
  repository_.WhenLoaded(name,
                         [this, name, version = std::string(version), request = std::move(request),
                          done = std::move(done)] { Run(name, version, request, done); });
}

void InferenceService::Run(const std::string& name, absl::string_view version,
                           absl::StatusOr<InferRequest> request, InferDone done) {
  const TimePoint start = request.ok() ? request->arrived : Clock::now();
  const absl::string_view id = request.ok() ? request->id : "";
  const auto found = models_.Find(name, version);
  if (!found.ok()) {
    spdlog::debug("request {} failed: {}", Quoted(id), std::string(found.status().message()));
    CountRefusal(name, found.status());
    return done(found.status());
  }
  const ServedModel& model = **found;
  const int64_t held_bytes = request.ok() ? request->held_bytes : 0;
  trimmer_.Count(held_bytes);
  // Holding the model keeps it loaded until the answer.
  auto finish = [this, id, start, held_bytes, model = *found,
                 done = std::move(done)](absl::StatusOr<InferResponse> response) {
    const std::string& name = model->settings.name;
    if (response.ok()) {
      response->model_version = model->version;
    } else {
      spdlog::debug("model {}: request {} failed: {}", name, Quoted(id),
                    std::string(response.status().message()));
      failures_.Add(name, response.status());
    }
    model->metrics->OnRequest(response, Clock::now() - start);
    trimmer_.Count(-held_bytes);
    if (!response.ok()) response = Annotate(response.status(), "model " + Quoted(name));
    done(std::move(response));
  };
  if (!request.ok()) return finish(request.status());

  const Servable& servable = model.ServableFor(*request);
  model.settings.triton.Apply(*request);
  if (const absl::Status status = model.ports.ToModel(servable.signature(), *request); !status.ok())
    return finish(status);
  InferDone select = [&model, wanted = request->outputs,
                      finish = std::move(finish)](absl::StatusOr<InferResponse> response) {
    const absl::Status status =
        response.ok() ? WithinMemory([&] { return model.ports.FromModel(wanted, *response); })
                      : response.status();
    return status.ok() ? finish(std::move(response)) : finish(status);
  };
  servable.Infer(*std::move(request), std::move(select));
}

void InferenceService::CountRefusal(const std::string& model, const absl::Status& status) {
  const bool is_known = !model.empty() && !absl::IsNotFound(status) &&
                        !absl::IsNotFound(models_.Find(model, "").status());
  metrics_.Requests(is_known ? model : "", status.code()).Increment();
  failures_.Add(is_known ? model : "", status);
}

bool InferenceService::HasAmpleRoom(const std::string& name, absl::string_view version,
                                    const InferRequest& request) const {
  const auto model = models_.Find(name, version);
  const MemoryLedger& memory = *scheduler_.options().memory;
  if (repository_.IsComing(name) || memory.spare() < memory.limit() / 4 + request.held_bytes)
    return false;
  return !model.ok() || (*model)->ServableFor(request).HasAmpleRoom(request);
}

absl::Status InferenceService::CheckReady() const {
  if (is_leaving_) return absl::UnavailableError("the server is shutting down");
  return repository_.IsReady() ? absl::OkStatus() : absl::UnavailableError("no model is ready");
}

absl::Status InferenceService::CheckModelReady(const std::string& name,
                                               absl::string_view version) const {
  if (!name.empty() && repository_.IsComing(name)) return CheckReady();
  ASSIGN_OR_RETURN(const auto model, models_.Find(name, version));
  if (is_leaving_) return CheckReady();
  if (repository_.IsWarm(*model)) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("no device has model ", Quoted(name), " warm right now"));
}

std::string InferenceService::StatusReport() const {
  return WriteStatusReport(models_, metrics_, IsReady());
}

std::vector<std::string> InferenceService::Detectors() const { return ListDetectors(models_); }

void InferenceService::WhenDetectorIsKnown(std::function<void()> then) {
  if (!named_detector_.empty() || repository_.has_started()) return then();
  repository_.WhenLoaded("", std::move(then));
}

absl::StatusOr<std::string> InferenceService::ChooseDetector() {
  if (!named_detector_.empty()) return named_detector_;
  // During the start, the first to load would pass for the first by name.
  if (!repository_.IsReady() || (repository_.IsComing("") && !repository_.has_started()))
    return absl::UnavailableError("the models are not ready");
  return default_detector_.Choose(models_);
}

}  // namespace inferry
