#ifndef INFERRY_SERVER_REPOSITORY_MODEL_TABLE_H_
#define INFERRY_SERVER_REPOSITORY_MODEL_TABLE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "scheduler/api/model_state.h"
#include "server/model/served_model.h"

namespace inferry {

// Each model's versions and their states. Thread-safe, and never held up by a load.
class ModelTable {
 public:
  // The state of one version. An empty `version` stands for the model's files as a whole.
  struct ModelStatus {
    std::string version;
    ModelState state;
    std::string reason;
  };
  struct Row {
    std::map<int64_t, std::shared_ptr<const ServedModel>> serving;
    std::vector<ModelStatus> unserved;
  };

  void Set(const std::string& name, Row row);
  void Erase(const std::string& name);

  // An empty version is the newest. NOT_FOUND for an unknown name or version; UNAVAILABLE, with the
  // reason, if it is not loaded. Holding the result delays an unload.
  absl::StatusOr<std::shared_ptr<const ServedModel>> Find(const std::string& name,
                                                          absl::string_view version) const;
  // Whether the model is on its way to its first version. An empty name stands for any model.
  bool IsLoading(const std::string& name) const;
  // Keeps `then` until IsLoading is false, and calls it on the thread of that change. Returns
  // false, and keeps nothing, if it is false already.
  bool AwaitLoad(const std::string& name, std::function<void()>& then);
  // Calls all that are kept, and keeps no more.
  void ReleaseWaiters();

  // The models that an ensemble's versions name, also while it cannot be served.
  std::set<std::string> MembersOf(const std::string& name) const;
  // Whether `test` holds for some served version that is no ensemble. It runs under the table's
  // lock.
  bool ServesAny(absl::FunctionRef<bool(const ServedModel&)> test) const;
  Row RowOf(const std::string& name) const;
  std::map<std::string, Row> Rows() const;

 private:
  absl::StatusOr<std::shared_ptr<const ServedModel>> FindLocked(const std::string& name,
                                                                absl::string_view version) const;
  // An ensemble is served exactly while its members are served and fit it.
  void ResolveEnsembles();
  // `path` has the ensembles that wait for this one.
  void Resolve(const std::string& name, std::set<std::string>& unresolved,
               std::vector<std::string>& path);
  bool IsLoadingLocked(const std::string& name) const;
  void CallWaiters(std::unique_lock<std::mutex> lock);

  mutable std::mutex mutex_;  // Guards the rest.
  std::map<std::string, Row> rows_;
  std::map<std::string, Row> ensembles_;  // Their rows as they were set.
  std::map<std::string, std::vector<std::function<void()>>> waiters_;
  bool is_closed_ = false;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_REPOSITORY_MODEL_TABLE_H_
