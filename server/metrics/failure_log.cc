#include "server/metrics/failure_log.h"

#include <chrono>

#include "absl/strings/str_cat.h"
#include "engine/base/text.h"
#include "spdlog/spdlog.h"

namespace inferry {

void FailureLog::Add(const std::string& model, const absl::Status& status) {
  constexpr std::chrono::seconds kQuiet(10);
  constexpr size_t kLongestMessage = 1000;
  if (is_muted_ || absl::IsCancelled(status)) return;
  std::unique_lock lock(mutex_);
  Entry& entry = entries_[{model, status.code()}];
  if (Clock::now() < entry.quiet_until) {
    ++entry.unlogged;
    return;
  }
  const int64_t unlogged = std::exchange(entry, {Clock::now() + kQuiet}).unlogged;
  lock.unlock();
  spdlog::warn("a request{} failed with {}{}: {}", model.empty() ? "" : " to model " + model,
               absl::StatusCodeToString(status.code()),
               unlogged == 0 ? "" : absl::StrCat(", like ", unlogged, " since the last such line"),
               Printable(status.message().substr(0, kLongestMessage)));
}

}  // namespace inferry
