#ifndef INFERRY_SERVER_SERVABLE_HOST_POOL_H_
#define INFERRY_SERVER_SERVABLE_HOST_POOL_H_

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "scheduler/api/clock.h"

namespace inferry {

// The threads that run host stages. They start with the first job. Thread-safe.
class HostPool {
 public:
  using Job = std::function<void()>;

  static constexpr size_t kMostWaiting = 256;

  // A lone job may wait even if it has more than `most_waiting_bytes`.
  HostPool(size_t threads, int64_t most_waiting_bytes)
      : thread_count_(threads), most_waiting_bytes_(most_waiting_bytes) {}
  // It runs the jobs that are left.
  ~HostPool();

  // For a new request that holds `bytes`. UNAVAILABLE if too many wait, or once the pool is closed.
  absl::Status Admit(int64_t bytes, Job job);
  // Whether the pool would be at most half full with such a request.
  bool HasAmpleRoom(int64_t bytes) const;
  int64_t CountUnfinished() const;
  // For an admitted request's later work, which goes first and is never refused.
  void Continue(Job job);

  // Admits no more, and waits until no job is left or `deadline` has come.
  void CloseAndWait(TimePoint deadline);
  // Whether that deadline has passed, so that jobs should give up.
  bool is_overdue() const { return is_overdue_; }

 private:
  struct Waiting {
    Job job;
    int64_t bytes;
  };

  void Loop();

  const size_t thread_count_;
  const int64_t most_waiting_bytes_;
  std::atomic<bool> is_overdue_ = false;
  mutable std::mutex mutex_;  // Guards the rest.
  std::deque<Waiting> admitted_;
  std::deque<Waiting> continued_;
  int64_t waiting_bytes_ = 0;
  size_t unfinished_ = 0;
  bool is_closed_ = false;
  bool is_ending_ = false;
  std::condition_variable has_work_;
  std::condition_variable is_idle_;
  std::vector<std::thread> threads_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_SERVABLE_HOST_POOL_H_
