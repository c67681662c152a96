#ifndef INFERRY_SERVER_REPOSITORY_MODEL_REPOSITORY_H_
#define INFERRY_SERVER_REPOSITORY_MODEL_REPOSITORY_H_

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "protos/config.pb.h"
#include "scheduler/scheduler.h"
#include "server/metrics/metrics.h"
#include "server/repository/change_queue.h"
#include "server/repository/model_table.h"
#include "server/repository/version_set.h"

namespace inferry {

// Decides which models on disk are served. Each model changes on a thread of its own, so a slow
// load holds up no other model. Thread-safe, and no call waits for a change.
class ModelRepository {
 public:
  using Done = ChangeQueue::Done;

  // `scheduler` and `metrics` must outlive the repository.
  ModelRepository(config::Config config, Scheduler& scheduler, Metrics& metrics);
  ~ModelRepository() { Stop(); }

  // Loads the first models; a broken one keeps no other from loading. It fails if they are all
  // single files and none loads, with CANCELLED if that is because the scheduler has stopped.
  // `watcher` is called at each change of IsReady.
  void Start(Done done, std::function<void(bool)> watcher);
  // Stop the scheduler first. Changes that have not begun then fail.
  void Stop();

  // Also rereads a model that is loaded, and loads the members that an ensemble lacks.
  // `config_json` stands in for config.pbtxt until the next
  // call.
  void Load(const std::string& name, std::optional<std::string> config_json, Done done);
  // The model stays unloaded until it is loaded by name.
  void Unload(const std::string& name, Done done);
  // Takes up new, changed and deleted models, and tries broken ones again.
  void Rescan(Done done);

  // With load_on_demand: whether the model counts as ready though it has not been compiled yet.
  bool IsComing(const std::string& name) const {
    return config_.load_on_demand() && table_.IsLoading(name);
  }
  // Calls `then` once the model, or with no name every model, is no longer coming. That may be at
  // once. If too many calls wait, it finds the model still loading.
  void WhenLoaded(const std::string& name, std::function<void()> then);

  // Whether the start is over and some model can be served, or none is meant to be.
  bool IsReady() const;
  bool has_started() const { return has_started_; }
  const ModelTable& table() const { return table_; }
  HostPool& host_pool() { return host_pool_; }
  EnsembleContext& ensembles() { return context_.ensembles; }
  // Whether some device can run the model now, or each member of an ensemble.
  bool IsWarm(const ServedModel& model) const;
  // The state of each version, by the model's name. It reads the disk.
  std::vector<std::pair<std::string, ModelTable::ModelStatus>> Index() const;

 private:
  struct Entry {
    Entry(const std::string& name, VersionSet::Context& context) : versions(name, context) {}

    FileStamps StampsOf(const FoundModel& found) const {
      FileStamps stamps = found.Stamps();
      versions.AddExternalStamps(stamps);
      return stamps;
    }

    // Only the scanning thread uses these two, which are as of its latest look.
    std::optional<FileStamps> seen;
    bool was_missing = false;

    std::mutex mutex;  // Guards the rest, and is held for a whole change.
    VersionSet versions;
    bool is_wanted = false;
    std::optional<std::string> config_json;
    std::optional<FileStamps> tried;  // The files at the latest load.
  };

  std::shared_ptr<Entry> EntryOf(const std::string& name);
  std::map<std::string, std::shared_ptr<Entry>> Entries();
  void Change(const std::string& name, std::function<absl::Status()> change, Done done);
  // Runs a change under its entry's lock.
  absl::Status Apply(const std::string& name, const std::function<absl::Status(Entry&)>& change);
  absl::Status Update(const std::string& name, Entry& entry, const FoundModel& found,
                      const std::optional<std::string>& config_json);
  absl::Status LoadNow(const std::string& name, const std::optional<std::string>& config_json);
  // Loads those that an ensemble lacks, as Triton does, and says why it cannot be served, if so.
  // The caller holds no entry's lock.
  absl::Status LoadMembers(const std::string& name, std::set<std::string>& seen);
  void ReportReadiness();
  // Runs `task` on the scanning thread, or at once if that has ended.
  void Post(std::function<void()> task);

  // These run on the scanning thread.
  void Loop();
  void LoadFirst(const Done& done);
  absl::Status FinishStart(const Catalog& catalog, absl::Status status);
  // Starts the changes that make the served models match the catalog. `done` gets the first failure
  // once all have ended. The watch takes up only files that have changed and then come to rest.
  void Follow(const Catalog& catalog, bool is_watch, Done done);

  const config::Config config_;
  Scheduler& scheduler_;
  ModelTable table_;
  HostPool host_pool_;
  VersionSet::Context context_;
  absl::Status logged_trouble_;
  std::atomic<int> waiting_calls_ = 0;
  std::atomic<bool> has_started_ = false;
  std::atomic<bool> has_only_failures_ = false;  // Since the start.

  // A change to a model that is served may free memory. Each such change holds this shared.
  std::shared_mutex freeing_;
  std::atomic<int64_t> frees_ended_ = 0;

  std::mutex watcher_mutex_;  // Guards the next two.
  std::function<void(bool)> watcher_;
  bool told_ready_ = false;

  std::mutex mutex_;  // Guards the next three.
  std::map<std::string, std::shared_ptr<Entry>> entries_;
  std::deque<std::function<void()>> tasks_;
  bool stopping_ = false;
  std::condition_variable changed_;
  std::thread thread_;
  ChangeQueue changes_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_REPOSITORY_MODEL_REPOSITORY_H_
