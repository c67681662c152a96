#include "server/model_repository.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "openssl/sha.h"
#include "scheduler/ipc/shared_memory.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

// So that a server which says that it is ready usually has all its capacity.
constexpr std::chrono::seconds kWaitForSlowerDevices(5);

absl::StatusOr<std::string> Sha256(const UniqueFd& file) {
  ASSIGN_OR_RETURN(const Mapping mapping, Mapping::ReadOnly(file.get()));
  std::array<char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(mapping.bytes().data()), mapping.bytes().size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return absl::BytesToHexString({digest.data(), digest.size()});
}

}  // namespace

ModelRepository::ModelRepository(std::vector<ModelSettings> models, Metrics& metrics)
    : models_(std::move(models)),
      metrics_(metrics),
      states_(models_.size(), absl::UnavailableError("it is still loading")) {
  for (const ModelSettings& model : models_) metrics_.AddModel(model.name);
}

absl::Status ModelRepository::LoadAll(Scheduler& scheduler) {
  absl::Status first_failure;
  for (size_t i = 0; i < models_.size(); ++i) {
    const TimePoint start = Clock::now();
    absl::StatusOr<const HostedModel*> state = Load(models_[i], scheduler);
    if (absl::IsCancelled(state.status())) return state.status();
    if (state.ok()) {
      spdlog::info("model {} loaded in {:.2f} s", models_[i].name, Seconds(Clock::now() - start));
    } else {
      spdlog::error("model {} cannot be served: {}", models_[i].name,
                    std::string(state.status().message()));
      first_failure.Update(Annotate(state.status(), Quoted(models_[i].path.string())));
    }
    const std::lock_guard lock(mutex_);
    states_[i] = std::move(state);
  }
  scheduler.AwaitAllDevices(kWaitForSlowerDevices);
  finished_loading_ = true;
  return Loaded().empty() ? Annotate(first_failure, "no model could be loaded") : absl::OkStatus();
}

absl::StatusOr<const HostedModel*> ModelRepository::Load(const ModelSettings& model,
                                                         Scheduler& scheduler) {
  ASSIGN_OR_RETURN(UniqueFd file, CopyToSealedMemory(model.path));
  ASSIGN_OR_RETURN(const std::string sha256, Sha256(file));
  ASSIGN_OR_RETURN(const HostedModel* hosted,
                   scheduler.LoadModel({model.name, std::move(file), model.path,
                                        model.allow_batching, model.queue, model.devices}));
  metrics_.OnModelLoaded(model.name, kModelVersion, sha256);
  return hosted;
}

absl::StatusOr<ServedModel> ModelRepository::Find(absl::string_view name,
                                                  absl::string_view version) const {
  const auto model = std::ranges::find_if(
      models_, [&](const ModelSettings& candidate) { return candidate.name == name; });
  if (model == models_.end()) {
    return absl::NotFoundError(absl::StrCat("there is no model ", Quoted(name), "; the models are ",
                                            QuotedNames(models_)));
  }
  if (!version.empty() && version != kModelVersion) {
    return absl::NotFoundError(absl::StrCat("model ", Quoted(name), " has no version ",
                                            Quoted(version), "; it has version ", kModelVersion));
  }
  const std::lock_guard lock(mutex_);
  const absl::StatusOr<const HostedModel*>& state = states_[model - models_.begin()];
  if (!state.ok())
    return absl::UnavailableError(
        absl::StrCat("model ", Quoted(name), " is unavailable: ", state.status().message()));
  return ServedModel{&*model, *state};
}

std::vector<ServedModel> ModelRepository::Loaded() const {
  std::vector<ServedModel> loaded;
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < models_.size(); ++i) {
    if (states_[i].ok()) loaded.push_back({&models_[i], *states_[i]});
  }
  return loaded;
}

}  // namespace inferry
