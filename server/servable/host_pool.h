#ifndef INFERRY_SERVER_SERVABLE_HOST_POOL_H_
#define INFERRY_SERVER_SERVABLE_HOST_POOL_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "scheduler/api/clock.h"
#include "server/servable/servable.h"
#include "server/servable/stage_queue.h"

namespace inferry {

// The threads that run host stages. They start as jobs need them. Thread-safe.
class HostPool {
 public:
  using Job = StageQueue::Job;
  static constexpr size_t kMostWaiting = 256;

  // Both limits on waiting jobs hold for each owner. A lone job may wait even if it has more than
  // `most_waiting_bytes`.
  HostPool(size_t threads, int64_t most_waiting_bytes)
      : most_waiting_bytes_(most_waiting_bytes), queue_(threads) {}
  // It runs the jobs that are left.
  ~HostPool();

  // Why a request whose job starts now should be given up, if it should.
  absl::Status CheckStillWanted(const InferRequest& request) const;

  // For a new request. UNAVAILABLE if too many wait, or once the pool is closed.
  absl::Status Admit(Job job);
  // Whether the owner's queue would be at most half full with a request that holds `bytes`.
  bool HasAmpleRoom(const std::string& owner, int64_t bytes) const;
  int64_t CountUnfinished(const std::string& owner) const;
  // For an admitted request's later work, which goes first and is never refused.
  void Continue(Job job);

  // Admits no more, and waits until no job is left or `deadline` has come.
  void CloseAndWait(TimePoint deadline);
  // Whether that deadline has passed, so that jobs should give up.
  bool is_overdue() const { return is_overdue_; }

 private:
  void Push(Job job);  // Needs the lock.
  void Loop();

  const int64_t most_waiting_bytes_;
  std::atomic<bool> is_overdue_ = false;
  mutable std::mutex mutex_;  // Guards the rest.
  StageQueue queue_;
  bool is_closed_ = false;
  bool is_ending_ = false;
  std::condition_variable has_work_;
  std::condition_variable is_idle_;
  std::vector<std::thread> threads_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_SERVABLE_HOST_POOL_H_
