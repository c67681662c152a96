#ifndef INFERRY_SERVER_SERVABLE_STAGE_QUEUE_H_
#define INFERRY_SERVER_SERVABLE_STAGE_QUEUE_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "scheduler/api/clock.h"

namespace inferry {

// Decides which host-stage job runs next. Models share the threads by the time that they have used,
// so a light caller goes first. Has no clock and no lock.
class StageQueue {
 public:
  struct Job {
    std::string owner;  // A model's name.
    std::function<void()> run;
    int64_t bytes = 0;          // What it holds while it waits.
    uint64_t priority = 0;      // The lower goes first.
    bool is_continued = false;  // Later work of a request, which goes before its owner's new ones.
  };
  struct Load {
    size_t waiting = 0;
    size_t running = 0;
    int64_t waiting_bytes = 0;
  };

  // No job can pause, so an owner that has none running may start one beyond `threads`, up to
  // most_running() in all.
  explicit StageQueue(size_t threads) : threads_(threads) {}
  size_t most_running() const { return 2 * threads_ + 1; }

  void Push(Job job);
  // Nullopt if no job may start now.
  std::optional<Job> Start();
  void End(const std::string& owner, Duration took);

  Load LoadOf(const std::string& owner) const;
  size_t running() const { return running_; }
  size_t unfinished() const { return unfinished_; }

 private:
  struct Owner {
    std::deque<Job> jobs;
    Load load;
    Duration used{};
  };

  size_t threads_;
  std::map<std::string, Owner> owners_;  // Those with unfinished jobs.
  Duration virtual_time_{};              // What the owner of the latest job had used.
  size_t running_ = 0;
  size_t unfinished_ = 0;
};

}  // namespace inferry

#endif  // INFERRY_SERVER_SERVABLE_STAGE_QUEUE_H_
