#include "server/servable/host_pool.h"

#include <pthread.h>

#include <algorithm>
#include <optional>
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

absl::Status HostPool::CheckStillWanted(const InferRequest& request) const {
  if (is_overdue_) return absl::UnavailableError("the server is shutting down");
  if (request.cancelled != nullptr && *request.cancelled)
    return absl::CancelledError("the client cancelled the request");
  if (Clock::now() > request.urgency.deadline)
    return absl::DeadlineExceededError("the deadline passed while the input waited to be decoded");
  return absl::OkStatus();
}

absl::Status HostPool::Admit(Job job) {
  const std::lock_guard lock(mutex_);
  if (is_closed_) return absl::UnavailableError("the server is shutting down");
  const auto [waiting, running, bytes] = queue_.LoadOf(job.owner);
  if (waiting >= kMostWaiting || (waiting > 0 && bytes + job.bytes > most_waiting_bytes_))
    return QueueFullError("the queue is full, with ", waiting, " inputs of ", bytes,
                          " bytes to decode; try again later or raise photo_threads");
  Push(std::move(job));
  return absl::OkStatus();
}

bool HostPool::HasAmpleRoom(const std::string& owner, int64_t bytes) const {
  const std::lock_guard lock(mutex_);
  const StageQueue::Load load = queue_.LoadOf(owner);
  return load.waiting + load.running < kMostWaiting / 2 &&
         load.waiting_bytes + bytes <= most_waiting_bytes_ / 2;
}

int64_t HostPool::CountUnfinished(const std::string& owner) const {
  const std::lock_guard lock(mutex_);
  const StageQueue::Load load = queue_.LoadOf(owner);
  return static_cast<int64_t>(load.waiting + load.running);
}

void HostPool::Continue(Job job) {
  const std::lock_guard lock(mutex_);
  job.is_continued = true;
  Push(std::move(job));
}

void HostPool::Push(Job job) {
  queue_.Push(std::move(job));
  if (threads_.size() < std::min(queue_.unfinished(), queue_.most_running()))
    threads_.emplace_back(&HostPool::Loop, this);
  has_work_.notify_one();
}

void HostPool::CloseAndWait(TimePoint deadline) {
  std::unique_lock lock(mutex_);
  is_closed_ = true;
  if (!is_idle_.wait_until(lock, deadline, [&] { return queue_.unfinished() == 0; }))
    is_overdue_ = true;
}

void HostPool::Loop() {
  pthread_setname_np(pthread_self(), "host-stages");
  std::unique_lock lock(mutex_);
  while (true) {
    std::optional<Job> job;
    has_work_.wait(lock, [&] { return (job = queue_.Start()) || is_ending_; });
    if (!job) return;
    // One job's end may let two start.
    if (queue_.unfinished() > queue_.running()) has_work_.notify_one();
    lock.unlock();
    const TimePoint start = Clock::now();
    std::exchange(job->run, nullptr)();
    lock.lock();
    queue_.End(job->owner, Clock::now() - start);
    if (queue_.unfinished() == 0) is_idle_.notify_all();
  }
}

}  // namespace inferry
