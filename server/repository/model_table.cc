#include "server/repository/model_table.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/base/text.h"

namespace inferry {

void ModelTable::Set(const std::string& name, Row row) {
  std::unique_lock lock(mutex_);
  std::swap(rows_[name], row);
  CallWaiters(std::move(lock));
}

void ModelTable::Erase(const std::string& name) {
  std::unique_lock lock(mutex_);
  rows_.erase(name);
  CallWaiters(std::move(lock));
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
      if (test(*model)) return true;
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
