#ifndef INFERRY_SERVER_METRICS_FAILURE_LOG_H_
#define INFERRY_SERVER_METRICS_FAILURE_LOG_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "scheduler/api/clock.h"

namespace inferry {

// Logs failed requests, at most one every 10 s for each model and status code. Cancellations are
// the client's choice, and are not logged. Thread-safe.
class FailureLog {
 public:
  // `model` is empty, or a name from the repository, so that no client can add a key.
  void Add(const std::string& model, const absl::Status& status);
  void Mute() { is_muted_ = true; }

 private:
  struct Entry {
    TimePoint quiet_until;
    int64_t unlogged = 0;
  };

  std::atomic<bool> is_muted_ = false;
  std::mutex mutex_;
  std::map<std::pair<std::string, absl::StatusCode>, Entry> entries_;  // Guarded by mutex_.
};

}  // namespace inferry

#endif  // INFERRY_SERVER_METRICS_FAILURE_LOG_H_
