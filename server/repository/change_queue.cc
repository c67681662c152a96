#include "server/repository/change_queue.h"

#include <chrono>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"

namespace inferry {
namespace {

absl::Status ShuttingDown() { return absl::CancelledError("the server is shutting down"); }

}  // namespace

void ChangeQueue::Add(const std::string& key, std::function<absl::Status()> change, Done done) {
  std::unique_lock lock(mutex_);
  if (const absl::Status status = MakeLane(key); !status.ok()) {
    lock.unlock();
    return done(status);
  }
  lanes_[key].push_back({std::move(change), std::move(done)});
  ++waiting_;
}

absl::Status ChangeQueue::MakeLane(const std::string& key) {
  if (stopping_) return ShuttingDown();
  // Running changes count too, which bounds the threads.
  if (waiting_ + lanes_.size() > kMostWaiting)
    return absl::UnavailableError(
        absl::StrCat(kMostWaiting, " loads and unloads wait already; try again later"));
  if (lanes_.contains(key)) return absl::OkStatus();
  std::erase_if(threads_, [](const std::future<void>& thread) {
    return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  try {
    threads_.push_back(std::async(std::launch::async, &ChangeQueue::Drain, this, key));
  } catch (const std::system_error& error) {
    return absl::UnavailableError(absl::StrCat("cannot start a thread: ", error.what()));
  }
  return absl::OkStatus();
}

void ChangeQueue::Drain(const std::string& key) noexcept {
  while (true) {
    std::unique_lock lock(mutex_);
    std::deque<Change>& lane = lanes_[key];
    if (lane.empty()) {
      lanes_.erase(key);
      return;
    }
    const Change change = std::move(lane.front());
    lane.pop_front();
    --waiting_;
    const bool is_cancelled = stopping_;
    lock.unlock();
    change.done(is_cancelled ? ShuttingDown() : change.run());
  }
}

void ChangeQueue::Stop() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  const std::vector<std::future<void>> threads = std::exchange(threads_, {});
  lock.unlock();
  for (const std::future<void>& thread : threads) thread.wait();
}

}  // namespace inferry
