#ifndef INFERRY_SERVER_REPOSITORY_VERSION_SET_H_
#define INFERRY_SERVER_REPOSITORY_VERSION_SET_H_

#include <atomic>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "scheduler/scheduler.h"
#include "server/metrics/metrics.h"
#include "server/model/ensemble.h"
#include "server/repository/catalog.h"
#include "server/repository/model_table.h"
#include "server/servable/host_pool.h"

namespace inferry {

// The loaded versions of one model, and its row in the table. Not thread-safe; calls block until
// new versions are warm, and old ones have answered their requests and left the devices.
class VersionSet {
 public:
  // What all models share. It must outlive the set.
  struct Context {
    const config::Config& config;
    Scheduler& scheduler;
    Metrics& metrics;
    ModelTable& table;
    HostPool& host_pool;
    EnsembleContext ensembles;
    std::mutex copying;  // Makes the check for free memory and the copy of a file one step.
  };

  VersionSet(std::string name, Context& context) : name_(std::move(name)), context_(context) {}

  // Serves what the plan wants, and keeps versions whose files and `config_json` are unchanged. A
  // broken version is replaced by what was served before, or else by an older one on disk. The
  // first failure is returned all the same.
  absl::Status Update(const absl::StatusOr<ModelPlan>& plan,
                      const std::optional<std::string>& config_json);
  void Unload(const std::string& reason);
  void MarkLoading();

  // Adds the files in which the loaded versions keep their weights, as they are now.
  void AddExternalStamps(FileStamps& stamps) const;

  // Has the model compiled before others. Returns false if that was asked before. Thread-safe.
  bool Hasten() { return !is_awaited_->exchange(true); }

  bool is_serving() const { return !loaded_.empty(); }

 private:
  struct Loaded {
    std::shared_ptr<const ServedModel> model;
    std::shared_future<void> released;  // Ready once nobody holds the model.
    FileStamps stamps;
    FileStamps external_stamps;  // Without files that may have changed while they were read.
    std::optional<std::string> config_json;
  };
  using Versions = std::map<int64_t, Loaded>;

  absl::StatusOr<Loaded> Provide(const ModelSettings& settings, const ModelPlan::Version& version,
                                 const std::optional<std::string>& config_json);
  absl::StatusOr<Loaded> Load(const ModelSettings& settings, const ModelPlan::Version& version);
  void Replace(Versions next, const std::vector<ModelTable::ModelStatus>& unserved);
  void Publish(std::vector<ModelTable::ModelStatus> unserved);
  void LogIgnored(const std::vector<std::string>& keys);

  std::string name_;
  Context& context_;
  const std::shared_ptr<std::atomic<bool>> is_awaited_ = std::make_shared<std::atomic<bool>>();
  Versions loaded_;
  std::set<std::string> logged_keys_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_REPOSITORY_VERSION_SET_H_
