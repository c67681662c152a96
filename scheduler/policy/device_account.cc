#include "scheduler/policy/device_account.h"

#include <algorithm>
#include <chrono>

namespace inferry {
namespace {

constexpr int kFaultsBeforeRest = 2;
constexpr std::chrono::seconds kFirstRest(1);
constexpr std::chrono::seconds kLongestRest(60);
// The fault count resets once a device has worked this long after a rest.
constexpr std::chrono::seconds kFaultMemory(60);

constexpr std::chrono::milliseconds kLeastLead(2);
// A batch in the second slot cannot be overtaken, so it must not wait there long.
constexpr std::chrono::milliseconds kLongestLead(25);
constexpr int kLengthRatio = 4;

}  // namespace

void DeviceAccount::AddModel(int model, int64_t work, Duration took, TimePoint now) {
  tenants_.insert_or_assign(model, ModelShare{CostModel(work, took, now)});
}

const CostModel* DeviceAccount::cost(int model) const {
  const auto found = tenants_.find(model);
  return found == tenants_.end() ? nullptr : &found->second.cost;
}

void DeviceAccount::Begin(const Task& task, TimePoint now) {
  const Duration pause = idle() ? now - task_start_ : Duration();
  if (idle()) task_start_ = now;
  tasks_.push_back(task);
  if (task.work == 0) return;
  // Idle time advances the virtual time, which forgives models that were ahead of their share.
  turn_ = std::max(Turn(task.model), turn_ + pause);
  tasks_.back().turn = turn_;
  ModelShare& tenant = tenants_.at(task.model);
  tenant.next_turn = turn_ + task.expected;
  if (!task.has_requests) tenant.last_probe = now;
}

void DeviceAccount::End(std::optional<Duration> worker_time, TimePoint now) {
  const Task task = tasks_.front();
  tasks_.pop_front();
  // If the previous reply was read late, the elapsed time is an underestimate.
  const Duration took = std::max<Duration>(now - task_start_, worker_time.value_or(Duration()));
  task_start_ = now;
  Charge(task, took, worker_time.has_value(), now);
}

void DeviceAccount::EndOvertaker(std::optional<Duration> worker_time, TimePoint now) {
  const Task task = tasks_.back();
  tasks_.pop_back();
  const Duration took = std::min<Duration>(worker_time.value_or(Duration()), now - task_start_);
  task_start_ += took;
  tasks_.front().paused += took;
  Charge(task, took, worker_time.has_value(), now);
}

void DeviceAccount::Charge(const Task& task, Duration took, bool is_timed, TimePoint now) {
  const auto tenant = tenants_.find(task.model);
  if (task.work == 0 || tenant == tenants_.end()) return;
  tenant->second.next_turn += took - task.expected;
  if (is_timed) tenant->second.cost.Observe(task.work, took, now);
}

void DeviceAccount::Lose(bool is_fault, TimePoint now) {
  tenants_.clear();
  tasks_.clear();
  task_start_ = now;
  if (!is_fault) return;
  faults_ = now - rest_end_ < kFaultMemory ? faults_ + 1 : 1;
  const int rests = faults_ - kFaultsBeforeRest;
  rest_end_ = now + BackOff(rests, kLongestRest, kFirstRest);
}

void DeviceAccount::ForgiveFault() {
  faults_ = std::max(faults_ - 1, 0);
  if (faults_ <= kFaultsBeforeRest) rest_end_ = std::min(rest_end_, task_start_);
}

bool DeviceAccount::has_requests() const {
  return std::ranges::any_of(tasks_, &Task::has_requests);
}

TimePoint DeviceAccount::LastTimed(int model) const {
  return std::max(tenants_.at(model).cost.last_observed(), tenants_.at(model).last_probe);
}

TimePoint DeviceAccount::FreeAt(TimePoint now) const {
  if (idle()) return now;
  TimePoint free = now + std::chrono::abs(task_start_ + tasks_.front().expected - now);
  for (size_t i = 1; i < tasks_.size(); ++i) free += tasks_[i].expected;
  return free;
}

TimePoint DeviceAccount::NextBatchTime(TimePoint now) const {
  if (tasks_.size() != 1 || tasks_.front().work == 0) return kNever;
  const Duration expected = tasks_.front().expected;
  const Duration lead = std::clamp<Duration>(expected / 4, kLeastLead, kLongestLead);
  const TimePoint end = task_start_ + expected;
  return now > end + lead ? kNever : end - lead - std::min(upload_, expected / 2);
}

TimePoint DeviceAccount::OvertakingTime(const Task& task) const {
  if (!may_be_overtaken()) return kNever;
  const Task& running = tasks_.front();
  if (task.priority > running.priority) return kNever;
  const bool is_urgent = task.priority < running.priority;
  const bool is_alike =
      task.model == running.model && kLengthRatio * task.work > running.leader_work;
  // The margin covers the error of both estimates.
  const bool makes_late =
      task_start_ + Scaled(running.expected + task.expected, 1.25) > running.aim;
  if (!is_urgent && (is_alike || makes_late)) return kNever;
  const Duration least =
      std::max<Duration>(kShortestOvertaken, task.expected * (is_urgent ? 1 : kLengthRatio));
  // A batch that was expected to be short proves itself long by running on.
  const Duration proof = running.expected >= least ? Duration() : least;
  if (is_urgent) return task_start_ + proof;
  const Duration lead = task.model == running.model ? Duration() : Turn(task.model) - running.turn;
  return task_start_ + std::max({proof, running.paused, lead});
}

Duration DeviceAccount::Turn(int model) const {
  return std::max(tenants_.at(model).next_turn, turn_);
}

}  // namespace inferry
