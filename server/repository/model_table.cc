#include "server/repository/model_table.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "server/model/ensemble_members.h"

namespace inferry {

void ModelTable::Set(const std::string& name, Row row) {
  std::unique_lock lock(mutex_);
  ensembles_.erase(name);
  if (std::ranges::any_of(row.serving,
                          [](const auto& each) { return each.second->ensemble() != nullptr; }))
    ensembles_[name] = row;
  std::swap(rows_[name], row);
  ResolveEnsembles();
  CallWaiters(std::move(lock));
}

void ModelTable::Erase(const std::string& name) {
  std::unique_lock lock(mutex_);
  rows_.erase(name);
  ensembles_.erase(name);
  ResolveEnsembles();
  CallWaiters(std::move(lock));
}

void ModelTable::ResolveEnsembles() {
  std::set<std::string> unresolved;
  for (const auto& [name, row] : ensembles_) unresolved.insert(name);
  std::vector<std::string> path;
  for (const auto& [name, row] : ensembles_) Resolve(name, unresolved, path);
}

void ModelTable::Resolve(const std::string& name, std::set<std::string>& unresolved,
                         std::vector<std::string>& path) {
  if (unresolved.erase(name) == 0) return;
  path.push_back(name);
  ModelState state = ModelState::kFailed;
  const auto check = [&](const ServedModel& model) -> absl::Status {
    std::vector<const ServedModel*> members;
    for (const EnsembleGraph::Step& step : model.ensemble()->steps) {
      if (std::ranges::count(path, step.model) > 0)
        return InvalidArgument("its member ", Quoted(step.model), " makes a cycle of ensembles");
      Resolve(step.model, unresolved, path);
      state = IsLoadingLocked(step.model) ? ModelState::kLoading : ModelState::kFailed;
      ASSIGN_OR_RETURN(const auto member,
                       Annotate(FindLocked(step.model, step.version), "a member is missing"));
      members.push_back(member.get());
    }
    return CheckMembers(model, members);
  };
  Row row = {.unserved = ensembles_[name].unserved};
  for (const auto& [number, model] : ensembles_[name].serving) {
    state = ModelState::kFailed;
    const absl::Status status = model->ensemble() != nullptr ? check(*model) : absl::OkStatus();
    if (status.ok()) {
      row.serving[number] = model;
    } else {
      row.unserved.push_back({absl::StrCat(number), state, std::string(status.message())});
    }
  }
  rows_[name] = std::move(row);
  path.pop_back();
}

std::set<std::string> ModelTable::MembersOf(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  std::set<std::string> members;
  if (!ensembles_.contains(name)) return members;
  for (const auto& [number, model] : ensembles_.at(name).serving) {
    if (model->ensemble() == nullptr) continue;
    for (const EnsembleGraph::Step& step : model->ensemble()->steps) members.insert(step.model);
  }
  return members;
}

bool ModelTable::IsLoading(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  return IsLoadingLocked(name);
}

bool ModelTable::IsLoadingLocked(const std::string& name) const {
  const auto is_loading = [](const auto& entry) {
    const auto& [serving, unserved] = entry.second;
    return serving.empty() &&
           std::ranges::count(unserved, ModelState::kLoading, &ModelStatus::state) > 0;
  };
  if (is_closed_) return false;
  if (name.empty()) return std::ranges::any_of(rows_, is_loading);
  const auto row = rows_.find(name);
  return row != rows_.end() && is_loading(*row);
}

bool ModelTable::AwaitLoad(const std::string& name, std::function<void()>& then) {
  const std::lock_guard lock(mutex_);
  if (!IsLoadingLocked(name)) return false;
  waiters_[name].push_back(std::move(then));
  return true;
}

void ModelTable::ReleaseWaiters() {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  CallWaiters(std::move(lock));
}

void ModelTable::CallWaiters(std::unique_lock<std::mutex> lock) {
  std::vector<std::function<void()>> due;
  for (auto entry = waiters_.begin(); entry != waiters_.end();) {
    if (IsLoadingLocked(entry->first)) {
      ++entry;
      continue;
    }
    std::ranges::move(entry->second, std::back_inserter(due));
    entry = waiters_.erase(entry);
  }
  lock.unlock();
  for (const std::function<void()>& then : due) then();
}

absl::StatusOr<std::shared_ptr<const ServedModel>> ModelTable::Find(
    const std::string& name, absl::string_view version) const {
  const std::lock_guard lock(mutex_);
  return FindLocked(name, version);
}

absl::StatusOr<std::shared_ptr<const ServedModel>> ModelTable::FindLocked(
    const std::string& name, absl::string_view version) const {
  const auto row = rows_.find(name);
  if (row == rows_.end()) {
    struct Named {
      absl::string_view name;
    };
    std::vector<Named> names;
    names.reserve(rows_.size());
    for (const auto& entry : rows_) names.push_back({entry.first});
    return absl::NotFoundError(absl::StrCat("there is no model ", Quoted(name),
                                            names.empty() ? ", nor any other" : "; the models are ",
                                            QuotedNames(names)));
  }
  const auto& [serving, unserved] = row->second;
  if (version.empty() && !serving.empty()) return serving.rbegin()->second;
  std::vector<int64_t> numbers;
  for (const auto& [number, model] : serving) {
    if (absl::StrCat(number) == version) return model;
    numbers.push_back(number);
  }
  for (const ModelStatus& status : unserved) {
    if (status.version == version ||
        (serving.empty() && (version.empty() || status.version.empty())))
      return absl::UnavailableError(
          absl::StrCat("model ", Quoted(name), version.empty() ? "" : " version " + Quoted(version),
                       " is unavailable: ", status.reason));
  }
  return absl::NotFoundError(absl::StrCat(
      "model ", Quoted(name), " has no version ", Quoted(version),
      numbers.empty() ? "" : "; it has version ", absl::StrJoin(numbers, ", ").substr(0, 1000)));
}

bool ModelTable::ServesAny(absl::FunctionRef<bool(const ServedModel&)> test) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [name, row] : rows_) {
    for (const auto& [number, model] : row.serving) {
      if (model->ensemble() == nullptr && test(*model)) return true;
    }
  }
  return false;
}

ModelTable::Row ModelTable::RowOf(const std::string& name) const {
  const std::lock_guard lock(mutex_);
  const auto row = rows_.find(name);
  return row == rows_.end() ? Row() : row->second;
}

std::map<std::string, ModelTable::Row> ModelTable::Rows() const {
  const std::lock_guard lock(mutex_);
  return rows_;
}

}  // namespace inferry
