#include "server/repository/model_repository.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

// So that a server which says that it is ready usually has all its capacity.
constexpr std::chrono::seconds kWaitForSlowerDevices(5);
constexpr size_t kMostWaitingChanges = 1024;
constexpr char kNotLoaded[] = "not loaded";

absl::Status ShuttingDown() { return absl::CancelledError("the server is shutting down"); }

absl::Status NoSuchModel(const std::string& name, const Catalog& catalog) {
  if (absl::StrContains(name, "..") || absl::StrContains(name, '/') ||
      absl::StrContains(name, '\\'))
    return InvalidArgument("that is a path, and not the name of a model in the repository");
  RETURN_IF_ERROR(catalog.trouble);
  return absl::NotFoundError("the repository has no such model; its index lists those that it has");
}

}  // namespace

ModelRepository::ModelRepository(config::Config config, Scheduler& scheduler, Metrics& metrics)
    : config_(std::move(config)), scheduler_(scheduler), metrics_(metrics) {
  for (const auto& [name, found] : Catalog::Scan(config_).models) EntryOf(name);
}

void ModelRepository::Start(Done done, std::function<void(bool)> watcher) {
  watcher_ = std::move(watcher);
  scheduler_.WatchReadiness([this] { ReportReadiness(); });
  const std::lock_guard lock(mutex_);
  changes_.push_front({[this] { return LoadFirst(); }, std::move(done)});
  thread_ = std::thread(&ModelRepository::Loop, this);
}

void ModelRepository::Stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
  for (const Change& change : std::exchange(changes_, {})) change.done(ShuttingDown());
}

void ModelRepository::Load(const std::string& name, std::optional<std::string> config_json,
                           Done done) {
  const auto load = [this, name, config_json = std::move(config_json)] {
    const Catalog catalog = Catalog::Scan(config_);
    const auto found = catalog.models.find(name);
    if (found == catalog.models.end()) return NoSuchModel(name, catalog);
    Entry& entry = EntryOf(name);
    absl::Status status = Update(name, found->second, config_json);
    // The files may be mended, but a config that has failed is forgotten.
    entry.is_wanted |= !config_json || entry.versions.is_serving();
    if (status.ok()) entry.config_json = config_json;
    return status;
  };
  Enqueue({[load, name] { return Annotate(load(), "failed to load model " + Quoted(name)); },
           std::move(done)});
}

void ModelRepository::Unload(const std::string& name, Done done) {
  const auto unload = [this, name] {
    if (!entries_.contains(name)) {
      const Catalog catalog = Catalog::Scan(config_);
      if (!catalog.models.contains(name))
        return Annotate(NoSuchModel(name, catalog), "failed to unload model " + Quoted(name));
    }
    Entry& entry = EntryOf(name);
    entry.is_wanted = false;
    entry.config_json.reset();
    entry.versions.Unload("unloaded");
    return absl::OkStatus();
  };
  Enqueue({unload, std::move(done)});
}

void ModelRepository::Rescan(Done done) {
  Enqueue({[this] { return Follow(Catalog::Scan(config_), false); }, std::move(done)});
}

bool ModelRepository::IsReady() const {
  bool has_models = false;
  const bool has_warm_model = table_.ServesAny([&](const ServedModel& model) {
    has_models = true;
    return scheduler_.IsReady(*model.hosted);
  });
  return has_started_ && (has_warm_model || (!has_models && !has_only_failures_));
}

inference::RepositoryIndexResponse ModelRepository::Index(bool only_ready) const {
  const Catalog catalog = Catalog::Scan(config_);
  std::map<std::string, ModelTable::Row> rows = table_.Rows();
  for (const auto& [name, found] : catalog.models)
    rows.try_emplace(name, ModelTable::Row{.absences = {{"", "UNAVAILABLE", kNotLoaded}}});
  inference::RepositoryIndexResponse index;
  for (const auto& entry : rows) {
    const auto add = [&](const ModelTable::ModelStatus& line) {
      if (only_ready && line.state != "READY") return;
      auto& model = *index.add_models();
      model.set_name(entry.first);
      model.set_version(line.version);
      model.set_state(line.state);
      model.set_reason(Printable(line.reason));
    };
    const ModelTable::Row& row = entry.second;
    std::vector<ModelTable::ModelStatus> absences = row.absences;
    for (const auto& [number, model] : row.serving) {
      ModelTable::ModelStatus line = {absl::StrCat(number), "READY"};
      // A version is listed once, also if its files have changed for the worse.
      if (const auto twin =
              std::ranges::find(absences, line.version, &ModelTable::ModelStatus::version);
          twin != absences.end()) {
        line.reason = "it is served from its earlier files; of the present ones: " + twin->reason;
        absences.erase(twin);
      }
      if (!scheduler_.IsReady(*model->hosted))
        line = {line.version, "UNAVAILABLE", "no device has it warm right now"};
      add(line);
    }
    std::ranges::for_each(absences, add);
  }
  return index;
}

void ModelRepository::Enqueue(Change change) {
  std::unique_lock lock(mutex_);
  if (!stopping_ && changes_.size() < kMostWaitingChanges) {
    changes_.push_back(std::move(change));
    return changed_.notify_one();
  }
  const absl::Status refusal =
      stopping_ ? ShuttingDown()
                : absl::UnavailableError(absl::StrCat(
                      changes_.size(), " loads and unloads wait already; try again later"));
  lock.unlock();
  change.done(refusal);
}

void ModelRepository::ReportReadiness() {
  const std::lock_guard lock(watcher_mutex_);
  const bool ready = IsReady();
  if (std::exchange(told_ready_, ready) != ready && watcher_) watcher_(ready);
}

void ModelRepository::Loop() {
  const Duration period = FromSeconds(std::max(config_.watch_seconds(), 0.01));
  TimePoint next_look = config_.watch_seconds() > 0 ? Clock::now() + period : kNever;
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, next_look, [&] { return stopping_ || !changes_.empty(); });
    if (stopping_) return;
    if (changes_.empty()) {
      lock.unlock();
      Follow(Catalog::Scan(config_), true).IgnoreError();
      ReportReadiness();
      next_look = Clock::now() + period;
      continue;
    }
    const Change change = std::move(changes_.front());
    changes_.pop_front();
    lock.unlock();
    const absl::Status status = change.make();
    ReportReadiness();
    change.done(status);
  }
}

absl::Status ModelRepository::LoadFirst() {
  const Catalog catalog = Catalog::Scan(config_);
  for (const std::string& name : config_.load_model()) {
    if (name != "*" && !catalog.models.contains(name))
      spdlog::error("model {} cannot be served: the repository has no such model", Printable(name));
  }
  absl::Status status = Follow(catalog, false);
  if (absl::IsCancelled(status)) return status;
  scheduler_.AwaitAllDevices(kWaitForSlowerDevices);
  status.Update(catalog.trouble);  // A disk that did not mount is no empty repository.
  has_only_failures_ = !status.ok() && std::ranges::none_of(entries_, [](const auto& entry) {
    return entry.second.versions.is_serving();
  });
  has_started_ = true;
  // A folder can be mended while the daemon runs.
  const bool can_recover = catalog.has_folder || config_.watch_seconds() > 0;
  return has_only_failures_ && !can_recover ? Annotate(status, "no model could be loaded")
                                            : absl::OkStatus();
}

absl::Status ModelRepository::Follow(const Catalog& catalog, bool is_watch) {
  if (!catalog.trouble.ok() && (!is_watch || catalog.trouble != logged_trouble_))
    spdlog::error("{}; what is loaded stays", std::string(catalog.trouble.message()));
  logged_trouble_ = catalog.trouble;
  // First, to make room.
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto current = next++;
    auto& [name, entry] = *current;
    const bool is_missing = catalog.trouble.ok() && !catalog.models.contains(name);
    if (const bool was_missing = std::exchange(entry.was_missing, is_missing);
        !is_missing || (is_watch && !was_missing))
      continue;
    entry.versions.Unload("it has left the repository");
    table_.Erase(name);
    entries_.erase(current);
  }
  absl::Status first_failure;
  for (const auto& [name, found] : catalog.models) {
    Entry& entry = EntryOf(name);
    if (!entry.is_wanted) continue;
    if (is_watch) {
      const FileStamps stamps = entry.StampsOf(found);
      if (std::exchange(entry.seen, stamps) != stamps || entry.tried == stamps ||
          IsBeingWritten(stamps))
        continue;
    }
    absl::Status status = Update(name, found, entry.config_json);
    if (absl::IsCancelled(status)) return status;
    first_failure.Update(Annotate(status, Quoted(found.path.string())));
  }
  return first_failure;
}

absl::Status ModelRepository::Update(const std::string& name, const FoundModel& found,
                                     const std::optional<std::string>& config_json) {
  Entry& entry = EntryOf(name);
  entry.tried = entry.StampsOf(found);
  absl::Status status =
      entry.versions.Update(ModelPlan::Read(name, found, config_, config_json), config_json);
  if (entry.versions.is_serving()) has_only_failures_ = false;
  return status;
}

ModelRepository::Entry& ModelRepository::EntryOf(const std::string& name) {
  if (const auto found = entries_.find(name); found != entries_.end()) return found->second;
  const bool is_wanted = !config_.explicit_loading() ||
                         std::ranges::any_of(config_.load_model(), [&](const std::string& listed) {
                           return listed == name || listed == "*";
                         });
  Entry& entry =
      entries_.emplace(name, Entry{{name, scheduler_, metrics_, table_}, is_wanted}).first->second;
  if (is_wanted) {
    entry.versions.MarkLoading();
  } else {
    entry.versions.Unload(kNotLoaded);
  }
  return entry;
}

}  // namespace inferry
