#include "server/repository/version_set.h"

#include <chrono>
#include <ctime>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "scheduler/devices/memory_budget.h"
#include "scheduler/ipc/shared_memory.h"
#include "server/base/sha256.h"
#include "server/stages/stages.h"
#include "server/text/text_model.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

constexpr char kLoading[] = "it is still loading";
// So that a swap does not lower a model's capacity.
constexpr std::chrono::seconds kWaitForSlowerDevices(5);
// A client may send a config, and with it ever new keys.
constexpr size_t kMostLoggedKeys = 200;

absl::StatusOr<std::string> DigestOf(const HostedModel& model) {
  ASSIGN_OR_RETURN(const Mapping file, Mapping::ReadOnly(model.file.get()));
  if (model.external.files.empty()) return Sha256(AsChars(file.bytes()));
  ASSIGN_OR_RETURN(const Mapping data, Mapping::ReadOnly(model.external.bytes.get()));
  return Sha256(Sha256(AsChars(file.bytes())) + Sha256(AsChars(data.bytes())));
}

FileStamps ExternalStampsOf(const ServedModel& model) {
  FileStamps stamps;
  if (model.hosted == nullptr) return stamps;
  for (const worker::ExternalFile& file : model.hosted->external.files)
    AddStamps(model.hosted->origin.parent_path() / file.name(), stamps);
  return stamps;
}

// The time that a file which is written now would get.
int64_t FileClockNs() {
  timespec now = {};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return absl::ToUnixNanos(absl::TimeFromTimespec(now));
}

absl::StatusOr<UniqueFd> CopyIfThereIsRoom(const std::filesystem::path& path,
                                           VersionSet::Context& context) {
  ASSIGN_OR_RETURN(const UniqueFd source, OpenRegularFile(path));
  const std::lock_guard lock(context.copying);
  RETURN_IF_ERROR(CheckRoomToLoad(source));
  return SealedCopyOf(path, context.scheduler.options().cache_directory);
}

absl::StatusOr<UniqueFd> Sealed(absl::string_view bytes) {
  ASSIGN_OR_RETURN(SealedCopier copier, SealedCopier::Create({}, bytes.size()));
  RETURN_IF_ERROR(copier.Append(bytes));
  return std::move(copier).Seal();
}

// Builds the servables of a model that the scheduler has loaded.
absl::Status Complete(VersionSet::Context& context, ServedModel& model) {
  ASSIGN_OR_RETURN(model.sha256, DigestOf(*model.hosted));
  RETURN_IF_ERROR(model.Configure());
  model.device = std::make_unique<DeviceModel>(context.scheduler, *model.hosted);
  InferResponse probed;
  model.vision.Probe([&](const Tensor& input) -> absl::StatusOr<std::vector<Tensor>> {
    ASSIGN_OR_RETURN(probed, model.device->RunAlone(input));
    return probed.Tensors();
  });
  if (const TextConfig* text = model.settings.text.get()) {
    model.sha256 = Sha256(model.sha256 + text->digest);
    model.front = std::make_unique<TextModel>(*text, *model.device, context.host_pool);
  } else {
    AddPipelines(context.config, context.host_pool, model);
  }

  const std::string& name = model.settings.name;
  if (const absl::Status status = model.vision.status(); !status.ok() && model.vision.is_meant)
    spdlog::warn("model {} gives no answers to photos: {}", name, std::string(status.message()));
  if (model.front == nullptr && model.ports.has_batch_axis && !model.signature().batched)
    spdlog::warn("model {}: its rows are not known to be independent, so each request is one item",
                 name);
  model.metrics->OnLoaded(model.version, model.sha256);
  return absl::OkStatus();
}

absl::Status CompleteEnsemble(VersionSet::Context& context, ServedModel& model) {
  RETURN_IF_ERROR(model.Configure());
  model.front = std::make_unique<Ensemble>(*model.ensemble(), model.ports, model.max_batch_size(),
                                           context.ensembles);
  model.sha256 = Sha256(model.settings.triton.values.DebugString());
  model.metrics->OnLoaded(model.version, model.sha256);
  return absl::OkStatus();
}

}  // namespace

absl::Status VersionSet::Update(const absl::StatusOr<ModelPlan>& plan,
                                const std::optional<std::string>& config_json) {
  if (!plan.ok()) {
    const std::string reason(plan.status().message());
    spdlog::error("model {} {}: {}", name_, is_serving() ? "stays as it was" : "cannot be served",
                  reason);
    Publish({{"", ModelState::kFailed, reason}});
    context_.metrics.OnLoadEnded(name_, /*has_failed=*/true);
    return plan.status();
  }
  LogIgnored(plan->settings.triton.ignored);
  Versions next;
  std::vector<ModelTable::ModelStatus> unserved;
  absl::Status first_failure;
  const auto keep_newer_than = [&](int64_t number) {
    for (auto old = loaded_.rbegin();
         old != loaded_.rend() && old->first > number && next.size() < plan->wanted; ++old)
      next.insert(*old);
  };
  for (const ModelPlan::Version& version : plan->versions) {
    if (!first_failure.ok()) keep_newer_than(version.number);
    if (next.size() == plan->wanted) break;
    absl::StatusOr<Loaded> loaded = Provide(plan->settings, version, config_json);
    if (absl::IsCancelled(loaded.status())) return loaded.status();
    if (loaded.ok()) {
      next[version.number] = *std::move(loaded);
      continue;
    }
    const bool has_versions = !plan->settings.folder.empty();
    const std::string which = has_versions ? absl::StrCat(" version ", version.number) : "";
    const std::string reason(loaded.status().message());
    const auto old = loaded_.find(version.number);
    spdlog::error("model {}{} {}: {}", name_, which,
                  old == loaded_.end() ? "cannot be served" : "stays as it was", reason);
    first_failure.Update(has_versions ? Annotate(loaded.status(), which.substr(1))
                                      : loaded.status());
    unserved.push_back({absl::StrCat(version.number), ModelState::kFailed, reason});
    if (old != loaded_.end()) next.insert(*old);
  }
  if (next.empty()) next = loaded_;
  keep_newer_than(-1);
  Replace(std::move(next), unserved);
  context_.metrics.OnLoadEnded(name_, !first_failure.ok());
  return first_failure;
}

absl::StatusOr<VersionSet::Loaded> VersionSet::Provide(
    const ModelSettings& settings, const ModelPlan::Version& version,
    const std::optional<std::string>& config_json) {
  if (const auto old = loaded_.find(version.number); old != loaded_.end() &&
                                                     old->second.stamps == version.stamps &&
                                                     old->second.config_json == config_json) {
    const ServedModel& model = *old->second.model;
    const FileStamps& external = old->second.external_stamps;
    if (model.hosted == nullptr || (external.size() == model.hosted->external.files.size() &&
                                    external == ExternalStampsOf(model)))
      return old->second;
  }
  Publish({{absl::StrCat(version.number), ModelState::kLoading, kLoading}});
  const TimePoint start = Clock::now();
  ASSIGN_OR_RETURN(Loaded loaded, Load(settings, version));
  loaded.config_json = config_json;
  spdlog::info("model {} loaded in {:.2f} s, as version {}", name_, Seconds(Clock::now() - start),
               version.number);
  return loaded;
}

absl::StatusOr<VersionSet::Loaded> VersionSet::Load(const ModelSettings& settings,
                                                    const ModelPlan::Version& version) {
  struct Holder {
    std::promise<void> alive;  // Destroying it makes its future ready.
    ServedModel model;
  };
  const auto holder = std::make_shared<Holder>();
  ServedModel& model = holder->model;
  model = {.settings = settings,
           .version = version.number,
           .metrics = std::make_shared<ModelMetrics>(context_.metrics, name_,
                                                     settings.triton.ensemble.has_value())};
  Loaded loaded = {{holder, &model}, holder->alive.get_future().share(), version.stamps};
  if (model.ensemble() != nullptr) {
    RETURN_IF_ERROR(CompleteEnsemble(context_, model));
    return loaded;
  }
  ASSIGN_OR_RETURN(const std::filesystem::path path, version.file);
  ASSIGN_OR_RETURN(UniqueFd file, settings.text != nullptr ? Sealed(settings.text->recipe)
                                                           : CopyIfThereIsRoom(path, context_));
  const int64_t start_ns = FileClockNs();
  ASSIGN_OR_RETURN(model.hosted, context_.scheduler.LoadModel(
                                     {name_, std::move(file), path, settings.allow_batching,
                                      settings.queue, settings.devices, model.metrics,
                                      settings.kernels, settings.signature, is_awaited_}));
  FileStamps external = ExternalStampsOf(model);
  std::erase_if(external, [&](const auto& entry) { return entry.second.changed_ns >= start_ns; });
  if (absl::Status status = Complete(context_, model); !status.ok()) {
    context_.scheduler.UnloadModel(*model.hosted);
    return status;
  }
  if (is_serving()) context_.scheduler.AwaitAllDevices(kWaitForSlowerDevices, model.hosted);
  loaded.external_stamps = std::move(external);
  return loaded;
}

void VersionSet::AddExternalStamps(FileStamps& stamps) const {
  for (const auto& [number, loaded] : loaded_) stamps.merge(ExternalStampsOf(*loaded.model));
}

void VersionSet::Unload(const std::string& reason) {
  Replace({}, {{"", ModelState::kUnloaded, reason}});
  context_.metrics.OnUnloaded(name_);
}

void VersionSet::MarkLoading() { Publish({{"", ModelState::kLoading, kLoading}}); }

void VersionSet::Replace(Versions next, const std::vector<ModelTable::ModelStatus>& unserved) {
  Versions leaving = std::exchange(loaded_, std::move(next));
  std::erase_if(leaving, [&](const auto& old) {
    return loaded_.contains(old.first) && loaded_[old.first].model == old.second.model;
  });
  std::vector<ModelTable::ModelStatus> meanwhile;
  for (const auto& [number, old] : leaving) {
    if (!loaded_.contains(number))
      meanwhile.push_back({absl::StrCat(number), ModelState::kDraining, "it is being unloaded"});
  }
  Publish(std::move(meanwhile));
  *is_awaited_ = false;
  // Only now, so that a client whose answer this hastens finds the new model in the status.
  for (const auto& [number, old] : leaving) {
    if (old.model->hosted != nullptr) context_.scheduler.Retire(*old.model->hosted);
  }
  for (auto& [number, old] : leaving) {
    const HostedModel* hosted = std::exchange(old.model, nullptr)->hosted;
    old.released.wait();
    if (hosted != nullptr) context_.scheduler.UnloadModel(*hosted);
    if (!loaded_.contains(number)) spdlog::info("model {} version {} unloaded", name_, number);
  }
  Publish(unserved);
}

void VersionSet::Publish(std::vector<ModelTable::ModelStatus> unserved) {
  ModelTable::Row row{.unserved = std::move(unserved)};
  for (const auto& [number, loaded] : loaded_) row.serving[number] = loaded.model;
  context_.table.Set(name_, std::move(row));
}

void VersionSet::LogIgnored(const std::vector<std::string>& keys) {
  std::vector<std::string> fresh;
  for (const std::string& key : keys) {
    if (logged_keys_.size() < kMostLoggedKeys && logged_keys_.insert(Quoted(key)).second)
      fresh.push_back(Quoted(key));
  }
  if (!fresh.empty())
    spdlog::warn("model {}: ignoring {} in its config", name_, absl::StrJoin(fresh, ", "));
}

}  // namespace inferry
