#ifndef INFERRY_SERVER_REPOSITORY_CHANGE_QUEUE_H_
#define INFERRY_SERVER_REPOSITORY_CHANGE_QUEUE_H_

#include <deque>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace inferry {

// Runs changes that block, such as loads. Those with one key run in order, and those with different
// keys run side by side: each key has a thread while it has changes. Thread-safe.
class ChangeQueue {
 public:
  using Done = std::function<void(const absl::Status&)>;

  static constexpr size_t kMostWaiting = 1024;

  ~ChangeQueue() { Stop(); }

  // `done` gets the result of `change`, or the reason why that will never run.
  void Add(const std::string& key, std::function<absl::Status()> change, Done done);
  // Waits for the running changes. The others, and all later ones, end with CANCELLED.
  void Stop();

 private:
  struct Change {
    std::function<absl::Status()> run;
    Done done;
  };

  absl::Status MakeLane(const std::string& key);  // Needs the lock.
  // A future would swallow an exception, and leave the key stuck.
  void Drain(const std::string& key) noexcept;

  std::mutex mutex_;  // Guards the rest.
  std::map<std::string, std::deque<Change>> lanes_;
  size_t waiting_ = 0;
  bool stopping_ = false;
  std::vector<std::future<void>> threads_;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_REPOSITORY_CHANGE_QUEUE_H_
