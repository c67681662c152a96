#include "server/servable/stage_queue.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace inferry {

void StageQueue::Push(Job job) {
  Owner& owner = owners_.try_emplace(job.owner, Owner{.used = virtual_time_}).first->second;
  ++owner.load.waiting;
  owner.load.waiting_bytes += job.bytes;
  ++unfinished_;
  const auto order = [](const Job& one) { return std::pair(!one.is_continued, one.priority); };
  const auto place = std::ranges::upper_bound(owner.jobs, order(job), {}, order);
  owner.jobs.insert(place, std::move(job));
}

std::optional<StageQueue::Job> StageQueue::Start() {
  const auto order = [](const Owner& owner) {
    return std::tuple(owner.jobs[0].priority, owner.used, owner.load.running);
  };
  Owner* next = nullptr;
  for (auto& [name, owner] : owners_) {
    const bool may_start = running_ < (owner.load.running == 0 ? most_running() : threads_);
    if (may_start && !owner.jobs.empty() && (next == nullptr || order(owner) < order(*next)))
      next = &owner;
  }
  if (next == nullptr) return std::nullopt;
  Job job = std::move(next->jobs.front());
  next->jobs.pop_front();
  next->load = {next->load.waiting - 1, next->load.running + 1,
                next->load.waiting_bytes - job.bytes};
  ++running_;
  virtual_time_ = std::max(virtual_time_, next->used);
  return job;
}

void StageQueue::End(const std::string& owner, Duration took) {
  Owner& state = owners_.at(owner);
  state.used += took;
  --running_;
  --unfinished_;
  if (--state.load.running == 0 && state.jobs.empty()) owners_.erase(owner);
}

StageQueue::Load StageQueue::LoadOf(const std::string& owner) const {
  const auto found = owners_.find(owner);
  return found == owners_.end() ? Load() : found->second.load;
}

}  // namespace inferry
