#ifndef INFERRY_SERVER_FRONTENDS_NET_OPEN_CALLS_H_
#define INFERRY_SERVER_FRONTENDS_NET_OPEN_CALLS_H_

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>

namespace inferry {

// Counts calls whose answers are undelivered, so that shutdown can wait for them. Thread-safe.
class OpenCalls {
 public:
  struct Closer {
    void operator()(OpenCalls* calls) const {
      const std::lock_guard lock(calls->mutex_);
      if (--calls->count_ == 0) calls->emptied_.notify_all();
    }
  };
  using Ticket = std::unique_ptr<OpenCalls, Closer>;

  Ticket Open() {
    const std::lock_guard lock(mutex_);
    ++count_;
    return Ticket(this);
  }

  void WaitUntil(std::chrono::steady_clock::time_point end) {
    std::unique_lock lock(mutex_);
    emptied_.wait_until(lock, end, [&] { return count_ == 0; });
  }

  void WaitForAll() {
    std::unique_lock lock(mutex_);
    emptied_.wait(lock, [&] { return count_ == 0; });
  }

 private:
  std::mutex mutex_;
  int count_ = 0;  // Guarded by mutex_.
  std::condition_variable emptied_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_FRONTENDS_NET_OPEN_CALLS_H_
