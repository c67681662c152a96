#include "server/repository/model_repository.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "scheduler/devices/discovery.h"
#include "spdlog/spdlog.h"

namespace inferry {
namespace {

// So that a server which says that it is ready usually has all its capacity.
constexpr std::chrono::seconds kWaitForSlowerDevices(5);
// A scan starts its next change after this long at most. Quick loads thus stay in order of name,
// which decides who gets a tight memory budget, and a slow one holds up no other.
constexpr std::chrono::seconds kScanPatience(2);
constexpr int kMostWaitingCalls = 4096;
constexpr char kNotLoaded[] = "not loaded";

absl::Status NoSuchModel(const std::string& name, const Catalog& catalog) {
  if (absl::StrContains(name, "..") || absl::StrContains(name, '/') ||
      absl::StrContains(name, '\\'))
    return InvalidArgument("that is a path, and not the name of a model in the repository");
  RETURN_IF_ERROR(catalog.trouble);
  return absl::NotFoundError("the repository has no such model; its index lists those that it has");
}

// Collects the results of a scan's changes, and reports when the last of them lets go of it.
class ScanOutcome {
 public:
  explicit ScanOutcome(ModelRepository::Done done) : done_(std::move(done)) {}
  ScanOutcome(const ScanOutcome&) = delete;
  ScanOutcome& operator=(const ScanOutcome&) = delete;
  ~ScanOutcome() { done_(failures_.empty() ? absl::OkStatus() : failures_.begin()->second); }

  void Add(const std::string& name, const absl::Status& status) {
    const std::lock_guard lock(mutex_);
    // A cancellation sorts first, as it makes the other results moot.
    if (!status.ok()) failures_.emplace(absl::IsCancelled(status) ? "" : name, status);
  }

  bool is_cancelled() {
    const std::lock_guard lock(mutex_);
    return failures_.contains("");
  }

 private:
  const ModelRepository::Done done_;
  std::mutex mutex_;
  std::map<std::string, absl::Status> failures_;  // Guarded by mutex_.
};

}  // namespace

ModelRepository::ModelRepository(config::Config config, Scheduler& scheduler, Metrics& metrics)
    : config_(std::move(config)),
      scheduler_(scheduler),
      host_pool_(config_.has_photo_threads() ? config_.photo_threads()
                                             : std::clamp<size_t>(UsableCores().size() / 2, 2, 8),
                 int64_t{config_.max_queue_mb()} << 20),
      context_{config_, scheduler, metrics, table_, host_pool_} {
  for (const auto& [name, found] : Catalog::Scan(config_).models) EntryOf(name);
}

void ModelRepository::Start(Done done, std::function<void(bool)> watcher) {
  {
    const std::lock_guard lock(watcher_mutex_);
    watcher_ = std::move(watcher);
  }
  scheduler_.WatchReadiness([this] { ReportReadiness(); });
  const std::lock_guard lock(mutex_);
  tasks_.emplace_front([this, done = std::move(done)] { LoadFirst(done); });
  thread_ = std::thread(&ModelRepository::Loop, this);
}

void ModelRepository::Stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
  changes_.Stop();
  table_.ReleaseWaiters();
  for (const auto& task : std::exchange(tasks_, {})) task();
}

void ModelRepository::Load(const std::string& name, std::optional<std::string> config_json,
                           Done done) {
  const auto load = [this, name, config_json = std::move(config_json)] {
    RETURN_IF_ERROR(LoadNow(name, config_json));
    std::set<std::string> seen;
    return LoadMembers(name, seen);
  };
  Change(
      name, [load, name] { return Annotate(load(), "failed to load model " + Quoted(name)); },
      std::move(done));
}

absl::Status ModelRepository::LoadNow(const std::string& name,
                                      const std::optional<std::string>& config_json) {
  const Catalog catalog = Catalog::Scan(config_);
  const auto found = catalog.models.find(name);
  if (found == catalog.models.end()) return NoSuchModel(name, catalog);
  return Apply(name, [&](Entry& entry) {
    absl::Status status = Update(name, entry, found->second, config_json);
    // The files may be mended, but a config that has failed is forgotten.
    entry.is_wanted |= !config_json || entry.versions.is_serving();
    if (status.ok()) entry.config_json = config_json;
    return status;
  });
}

absl::Status ModelRepository::LoadMembers(const std::string& name, std::set<std::string>& seen) {
  const std::set<std::string> members = table_.MembersOf(name);
  if (members.empty()) return absl::OkStatus();
  seen.insert(name);
  for (const std::string& member : members) {
    if (!seen.insert(member).second || table_.Find(member, "").ok()) continue;
    absl::Status status =
        table_.MembersOf(member).empty() ? LoadNow(member, std::nullopt) : absl::OkStatus();
    status.Update(LoadMembers(member, seen));
    // The ensemble's row has any other failure.
    if (absl::IsCancelled(status)) return status;
  }
  absl::Status status = table_.Find(name, "").status();
  if (status.ok()) return status;
  spdlog::error("{}", std::string(status.message()));
  return InvalidArgument(status.message());
}

void ModelRepository::Unload(const std::string& name, Done done) {
  const auto unload = [this, name] {
    if (!Entries().contains(name)) {
      const Catalog catalog = Catalog::Scan(config_);
      if (!catalog.models.contains(name))
        return Annotate(NoSuchModel(name, catalog), "failed to unload model " + Quoted(name));
    }
    return Apply(name, [](Entry& entry) {
      entry.is_wanted = false;
      entry.config_json.reset();
      entry.versions.Unload("unloaded");
      return absl::OkStatus();
    });
  };
  Change(name, unload, std::move(done));
}

void ModelRepository::Rescan(Done done) {
  Post(
      [this, done = std::move(done)] { Follow(Catalog::Scan(config_), /*is_watch=*/false, done); });
}

void ModelRepository::WhenLoaded(const std::string& name, std::function<void()> then) {
  if (!IsComing(name) || waiting_calls_ >= kMostWaitingCalls) return then();
  ++waiting_calls_;
  std::function<void()> resume = [this, then = std::move(then)] {
    --waiting_calls_;
    then();
  };
  if (!table_.AwaitLoad(name, resume)) return resume();
  const auto entries = Entries();
  // A scan may take long to reach it.
  if (const auto entry = entries.find(name);
      entry != entries.end() && entry->second->versions.Hasten()) {
    const auto load = [this, name] {
      const Catalog catalog = Catalog::Scan(config_);
      const auto found = catalog.models.find(name);
      if (found == catalog.models.end() || !IsComing(name)) return absl::OkStatus();
      return Apply(name,
                   [&](Entry& own) { return Update(name, own, found->second, own.config_json); });
    };
    Change(name, load, [](const absl::Status&) {});
  }
}

bool ModelRepository::IsWarm(const ServedModel& model) const {
  if (model.ensemble() == nullptr) return scheduler_.IsReady(*model.hosted);
  return std::ranges::all_of(model.ensemble()->steps, [&](const EnsembleGraph::Step& step) {
    const auto member = table_.Find(step.model, step.version);
    return member.ok() && IsWarm(**member);
  });
}

bool ModelRepository::IsReady() const {
  bool has_models = false;
  const bool has_warm_model = table_.ServesAny([&](const ServedModel& model) {
    has_models = true;
    return scheduler_.IsReady(*model.hosted);
  });
  if (config_.load_on_demand() && (has_warm_model || IsComing(""))) return true;
  return has_started_ && (has_warm_model || (!has_models && !has_only_failures_));
}

std::vector<std::pair<std::string, ModelTable::ModelStatus>> ModelRepository::Index() const {
  const Catalog catalog = Catalog::Scan(config_);
  std::map<std::string, ModelTable::Row> rows = table_.Rows();
  for (const auto& [name, found] : catalog.models)
    rows.try_emplace(name, ModelTable::Row{.unserved = {{"", ModelState::kUnloaded, kNotLoaded}}});
  std::vector<std::pair<std::string, ModelTable::ModelStatus>> index;
  for (auto& [name, row] : rows) {
    std::vector<ModelTable::ModelStatus>& unserved = row.unserved;
    for (const auto& [number, model] : row.serving) {
      ModelTable::ModelStatus line = {absl::StrCat(number), ModelState::kReady};
      // A version is listed once, also if its files have changed for the worse.
      if (const auto twin =
              std::ranges::find(unserved, line.version, &ModelTable::ModelStatus::version);
          twin != unserved.end()) {
        line.reason = "it is served from its earlier files; of the present ones: " + twin->reason;
        unserved.erase(twin);
      }
      if (!IsWarm(*model))
        line = {line.version, ModelState::kFailed, "no device has it warm right now"};
      index.emplace_back(name, line);
    }
    for (const ModelTable::ModelStatus& line : unserved) {
      const bool is_coming = line.state == ModelState::kLoading && IsComing(name);
      index.emplace_back(
          name, is_coming ? ModelTable::ModelStatus{line.version, ModelState::kReady} : line);
    }
  }
  return index;
}

void ModelRepository::Change(const std::string& name, std::function<absl::Status()> change,
                             Done done) {
  changes_.Add(
      name,
      [this, change = std::move(change)] {
        absl::Status status = change();
        ReportReadiness();
        return status;
      },
      std::move(done));
}

absl::Status ModelRepository::Apply(const std::string& name,
                                    const std::function<absl::Status(Entry&)>& change) {
  const std::shared_ptr<Entry> entry = EntryOf(name);
  const std::lock_guard lock(entry->mutex);
  const bool may_free = entry->versions.is_serving();
  const int64_t frees_before = frees_ended_;
  std::shared_lock freeing(freeing_, std::defer_lock);
  if (may_free) freeing.lock();
  absl::Status status = change(*entry);
  if (may_free) {
    ++frees_ended_;
    freeing.unlock();
  }
  if (!absl::IsResourceExhausted(status)) return status;
  // The room may have been taken by a swap or an unload that was under way.
  const std::lock_guard alone(freeing_);
  return frees_ended_ > frees_before + (may_free ? 1 : 0) ? change(*entry) : status;
}

void ModelRepository::Post(std::function<void()> task) {
  std::unique_lock lock(mutex_);
  if (stopping_) {
    lock.unlock();
    return task();
  }
  tasks_.push_back(std::move(task));
  changed_.notify_one();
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
    changed_.wait_until(lock, next_look, [&] { return stopping_ || !tasks_.empty(); });
    if (stopping_) return;
    if (tasks_.empty()) {
      lock.unlock();
      Follow(Catalog::Scan(config_), /*is_watch=*/true, [](const absl::Status&) {});
      next_look = Clock::now() + period;
      continue;
    }
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

void ModelRepository::LoadFirst(const Done& done) {
  const Catalog catalog = Catalog::Scan(config_);
  for (const std::string& name : config_.load_model()) {
    if (name != "*" && !catalog.models.contains(name))
      spdlog::error("model {} cannot be served: the repository has no such model", Printable(name));
  }
  Follow(catalog, /*is_watch=*/false, [this, catalog, done](const absl::Status& status) {
    Post([this, catalog, done, status] { done(FinishStart(catalog, status)); });
  });
}

absl::Status ModelRepository::FinishStart(const Catalog& catalog, absl::Status status) {
  if (absl::IsCancelled(status)) return status;
  scheduler_.AwaitAllDevices(kWaitForSlowerDevices);
  status.Update(catalog.trouble);  // A disk that did not mount is no empty repository.
  // In this order, since a load call may end between the two lines.
  has_only_failures_ = !status.ok();
  if (table_.ServesAny([](const ServedModel&) { return true; })) has_only_failures_ = false;
  has_started_ = true;
  ReportReadiness();
  // A folder can be mended while the daemon runs.
  const bool can_recover = catalog.has_folder || config_.watch_seconds() > 0;
  return has_only_failures_ && !can_recover ? Annotate(status, "no model could be loaded")
                                            : absl::OkStatus();
}

void ModelRepository::Follow(const Catalog& catalog, bool is_watch, Done done) {
  if (!catalog.trouble.ok() && (!is_watch || catalog.trouble != logged_trouble_))
    spdlog::error("{}; what is loaded stays", std::string(catalog.trouble.message()));
  logged_trouble_ = catalog.trouble;
  const auto outcome = std::make_shared<ScanOutcome>(std::move(done));
  const auto start = [&](const std::string& name,
                         const std::function<absl::Status(Entry&)>& change) {
    if (outcome->is_cancelled()) return;
    const auto ended = std::make_shared<std::promise<void>>();
    const std::future<void> end = ended->get_future();
    const auto apply = [this, name, change] {
      RETURN_IF_ERROR(Apply(name, change));
      // Later scans leave a member that was unloaded as it is.
      std::set<std::string> seen;
      return has_started_ ? absl::OkStatus() : LoadMembers(name, seen);
    };
    Change(name, apply, [outcome, name, ended](const absl::Status& status) {
      outcome->Add(name, status);
      ended->set_value();
    });
    end.wait_for(kScanPatience);
  };

  // Removals come first, to make room. The watch skips a model while it changes.
  for (const auto& [name, entry] : Entries()) {
    const bool is_missing = catalog.trouble.ok() && !catalog.models.contains(name);
    const bool was_missing = std::exchange(entry->was_missing, is_missing);
    if (!is_missing ||
        (is_watch && (!was_missing || !std::unique_lock(entry->mutex, std::try_to_lock))))
      continue;
    start(name, [this, name = name](Entry& leaving) {
      leaving.versions.Unload("it has left the repository");
      const std::lock_guard lock(mutex_);
      table_.Erase(name);
      entries_.erase(name);
      return absl::OkStatus();
    });
  }
  for (const auto& [name, found] : catalog.models) {
    const std::shared_ptr<Entry> entry = EntryOf(name);
    if (is_watch) {
      const std::unique_lock lock(entry->mutex, std::try_to_lock);
      if (!lock || !entry->is_wanted) continue;
      const FileStamps stamps = entry->StampsOf(found);
      if (std::exchange(entry->seen, stamps) != stamps || entry->tried == stamps ||
          IsBeingWritten(stamps))
        continue;
    }
    start(name, [this, name = name, found = found](Entry& own) {
      if (!own.is_wanted) return absl::OkStatus();
      return Annotate(Update(name, own, found, own.config_json), Quoted(found.path.string()));
    });
  }
}

absl::Status ModelRepository::Update(const std::string& name, Entry& entry, const FoundModel& found,
                                     const std::optional<std::string>& config_json) {
  entry.tried = entry.StampsOf(found);
  absl::Status status =
      entry.versions.Update(ModelPlan::Read(name, found, config_, config_json), config_json);
  if (table_.ServesAny([](const ServedModel&) { return true; })) has_only_failures_ = false;
  return status;
}

std::shared_ptr<ModelRepository::Entry> ModelRepository::EntryOf(const std::string& name) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Entry>& entry = entries_[name];
  if (entry != nullptr) return entry;
  entry = std::make_shared<Entry>(name, context_);
  entry->is_wanted = !config_.explicit_loading() ||
                     std::ranges::any_of(config_.load_model(), [&](const std::string& listed) {
                       return listed == name || listed == "*";
                     });
  if (entry->is_wanted) {
    entry->versions.MarkLoading();
  } else {
    entry->versions.Unload(kNotLoaded);
  }
  return entry;
}

std::map<std::string, std::shared_ptr<ModelRepository::Entry>> ModelRepository::Entries() {
  const std::lock_guard lock(mutex_);
  return entries_;
}

}  // namespace inferry
