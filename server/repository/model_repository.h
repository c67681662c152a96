#ifndef INFERRY_SERVER_REPOSITORY_MODEL_REPOSITORY_H_
#define INFERRY_SERVER_REPOSITORY_MODEL_REPOSITORY_H_

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "absl/status/status.h"
#include "protos/config.pb.h"
#include "protos/inference.pb.h"
#include "scheduler/scheduler.h"
#include "server/metrics/metrics.h"
#include "server/repository/model_table.h"
#include "server/repository/version_set.h"

namespace inferry {

// Decides which models on disk are served. Changes happen in turn on a thread of its own, which
// then calls their `done`; no call waits for one. Thread-safe.
class ModelRepository {
 public:
  using Done = std::function<void(const absl::Status&)>;

  // `scheduler` and `metrics` must outlive the repository.
  ModelRepository(config::Config config, Scheduler& scheduler, Metrics& metrics);
  ~ModelRepository() { Stop(); }

  // Loads the first models; a broken one keeps no other from loading. It fails if they are all
  // single files and none loads, with CANCELLED if that is because the scheduler has stopped.
  // `watcher` hears each change of IsReady.
  void Start(Done done, std::function<void(bool)> watcher);
  // Stop the scheduler first. Changes that have not begun then fail.
  void Stop();

  // Also rereads a model that is loaded. `config_json` stands in for config.pbtxt until the next
  // call.
  void Load(const std::string& name, std::optional<std::string> config_json, Done done);
  // The model stays unloaded until it is loaded by name.
  void Unload(const std::string& name, Done done);
  // Takes up new, changed and deleted models, and tries broken ones again.
  void Rescan(Done done);

  // Whether the start is over and some model can be served, or none is meant to be.
  bool IsReady() const;
  const ModelTable& table() const { return table_; }
  // It lists the folders.
  inference::RepositoryIndexResponse Index(bool only_ready) const;

 private:
  struct Entry {
    VersionSet versions;
    bool is_wanted;
    std::optional<std::string> config_json;
    std::optional<FileStamps> tried;
    std::optional<FileStamps> seen;  // At the watch's latest look.
    bool was_missing = false;        // Likewise.

    FileStamps StampsOf(const FoundModel& found) const {
      FileStamps stamps = found.Stamps();
      versions.AddExternalStamps(stamps);
      return stamps;
    }
  };
  struct Change {
    std::function<absl::Status()> make;
    Done done;
  };

  void Enqueue(Change change);
  void ReportReadiness();

  // These run on the repository's thread.
  void Loop();
  absl::Status LoadFirst();
  // The watch takes up only what has changed and then come to rest.
  absl::Status Follow(const Catalog& catalog, bool is_watch);
  absl::Status Update(const std::string& name, const FoundModel& found,
                      const std::optional<std::string>& config_json);
  Entry& EntryOf(const std::string& name);

  const config::Config config_;
  Scheduler& scheduler_;
  Metrics& metrics_;
  ModelTable table_;
  std::map<std::string, Entry> entries_;
  absl::Status logged_trouble_;
  std::atomic<bool> has_started_ = false;
  std::atomic<bool> has_only_failures_ = false;  // Since the start.

  std::mutex watcher_mutex_;  // Guards the next two.
  std::function<void(bool)> watcher_;
  bool told_ready_ = false;

  std::mutex mutex_;  // Guards the next two.
  std::deque<Change> changes_;
  bool stopping_ = false;
  std::condition_variable changed_;
  std::thread thread_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_REPOSITORY_MODEL_REPOSITORY_H_
