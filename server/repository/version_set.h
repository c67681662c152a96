#ifndef INFERRY_SERVER_REPOSITORY_VERSION_SET_H_
#define INFERRY_SERVER_REPOSITORY_VERSION_SET_H_

#include <future>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "scheduler/scheduler.h"
#include "server/metrics/metrics.h"
#include "server/repository/catalog.h"
#include "server/repository/model_table.h"

namespace inferry {

// The loaded versions of one model, and its row in the table. For one thread; calls block until
// new versions are warm, and old ones have answered their requests and left the devices.
class VersionSet {
 public:
  // All three must outlive the set.
  VersionSet(std::string name, Scheduler& scheduler, Metrics& metrics, ModelTable& table)
      : name_(std::move(name)), scheduler_(scheduler), metrics_(metrics), table_(table) {}

  // Serves what the plan wants, and keeps versions whose files and `config_json` are unchanged. In
  // place of a broken version, what was served before goes on, or else an older one on disk. The
  // first failure is returned all the same.
  absl::Status Update(const absl::StatusOr<ModelPlan>& plan,
                      const std::optional<std::string>& config_json);
  void Unload(const std::string& reason);
  void MarkLoading();

  // Adds the files in which the loaded versions keep their weights, as they are now.
  void AddExternalStamps(FileStamps& stamps) const;

  bool is_serving() const { return !loaded_.empty(); }

 private:
  struct Loaded {
    std::shared_ptr<const ServedModel> model;
    std::shared_future<void> released;  // Ready once nobody holds the model.
    FileStamps stamps;
    FileStamps external_stamps;  // Less those that may have changed while they were read.
    std::optional<std::string> config_json;
  };
  using Versions = std::map<int64_t, Loaded>;

  absl::StatusOr<Loaded> Provide(const ModelSettings& settings, const ModelPlan::Version& version,
                                 const std::optional<std::string>& config_json);
  absl::StatusOr<Loaded> Load(const ModelSettings& settings, const ModelPlan::Version& version);
  void Replace(Versions next, const std::vector<ModelTable::ModelStatus>& absences);
  void Publish(std::vector<ModelTable::ModelStatus> absences);
  void LogIgnored(const std::vector<std::string>& keys);

  std::string name_;
  Scheduler& scheduler_;
  Metrics& metrics_;
  ModelTable& table_;
  Versions loaded_;
  std::set<std::string> logged_keys_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_REPOSITORY_VERSION_SET_H_
