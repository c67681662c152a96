#include "server/servable/host_pool.h"

#include <pthread.h>

#include <utility>

#include "scheduler/api/queue_full.h"

namespace inferry {

HostPool::~HostPool() {
  {
    const std::lock_guard lock(mutex_);
    is_ending_ = true;
  }
  has_work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

absl::Status HostPool::Admit(int64_t bytes, Job job) {
  const std::lock_guard lock(mutex_);
  if (is_closed_) return absl::UnavailableError("the server is shutting down");
  const size_t waiting = admitted_.size() + continued_.size();
  if (waiting >= kMostWaiting || (waiting > 0 && waiting_bytes_ + bytes > most_waiting_bytes_))
    return QueueFullError("the queue is full, with ", waiting, " photos of ", waiting_bytes_,
                          " bytes to decode; try again later or raise photo_threads");
  admitted_.push_back({std::move(job), bytes});
  waiting_bytes_ += bytes;
  ++unfinished_;
  while (threads_.size() < thread_count_) threads_.emplace_back(&HostPool::Loop, this);
  has_work_.notify_one();
  return absl::OkStatus();
}

bool HostPool::HasAmpleRoom(int64_t bytes) const {
  const std::lock_guard lock(mutex_);
  return unfinished_ < kMostWaiting / 2 && waiting_bytes_ + bytes <= most_waiting_bytes_ / 2;
}

int64_t HostPool::CountUnfinished() const {
  const std::lock_guard lock(mutex_);
  return static_cast<int64_t>(unfinished_);
}

void HostPool::Continue(Job job) {
  const std::lock_guard lock(mutex_);
  continued_.push_back({std::move(job), 0});
  ++unfinished_;
  has_work_.notify_one();
}

void HostPool::CloseAndWait(TimePoint deadline) {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  if (!is_idle_.wait_until(lock, deadline, [&] { return unfinished_ == 0; })) is_overdue_ = true;
}

void HostPool::Loop() {
  pthread_setname_np(pthread_self(), "host-stages");
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [&] { return is_ending_ || !admitted_.empty() || !continued_.empty(); });
    std::deque<Waiting>& queue = continued_.empty() ? admitted_ : continued_;
    if (queue.empty()) return;
    Job job = std::move(queue.front().job);
    waiting_bytes_ -= queue.front().bytes;
    queue.pop_front();
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
    if (--unfinished_ == 0) is_idle_.notify_all();
  }
}

}  // namespace inferry
