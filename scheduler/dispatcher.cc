#include "scheduler/dispatcher.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace inferry {

bool Dispatcher::IsLoadedAnywhere(int model) const {
  return std::ranges::any_of(
      devices_, [&](const DeviceState& device) { return device.models.contains(model); });
}

std::optional<Dispatcher::Assignment> Dispatcher::Next(TimePoint now) {
  // The model with the oldest request goes first, so none starves.
  std::vector<std::pair<TimePoint, int>> waiting;
  for (const auto& [model, queue] : queues_) {
    if (!queue.empty()) waiting.emplace_back(queue.oldest_arrival(), model);
  }
  std::ranges::sort(waiting);
  bool older_waits =
      false;  // Then second slots stay empty, or no device would ever be idle for it.
  for (const auto& [arrival, model] : waiting) {
    const std::optional<int> device = ChooseDevice(model);
    if (!device) continue;
    BatchQueue& requests = queue(model);
    DeviceState& state = devices_[*device];
    const bool due = hurried_ || now >= requests.deadline();
    std::optional<size_t> first;
    if (state.batches == 0) {
      first = due ? 0 : requests.FindFullBatch();
    } else if (!older_waits && requests.IsNextBatchFull()) {
      first = 0;
    }
    older_waits |= due;
    if (!first) continue;
    ++state.batches;
    state.last_turn = ++turn_;
    Assignment assignment{*device, requests.Pop(*first)};
    assignment.batch.model = model;
    assignment.batch.formed = now;
    return assignment;
  }
  return std::nullopt;
}

std::optional<TimePoint> Dispatcher::WakeTime() const {
  std::optional<TimePoint> earliest;
  for (const auto& [model, queue] : queues_) {
    if (queue.empty()) continue;
    const std::optional<int> device = ChooseDevice(model);
    if (device && devices_[*device].batches == 0)
      earliest = std::min(earliest.value_or(TimePoint::max()), queue.deadline());
  }
  return earliest;
}

bool Dispatcher::IsIdle() const {
  return std::ranges::all_of(queues_, [](const auto& entry) { return entry.second.empty(); }) &&
         std::ranges::all_of(devices_,
                             [](const DeviceState& device) { return device.batches == 0; });
}

std::optional<int> Dispatcher::ChooseDevice(int model) const {
  std::optional<int> best;
  const auto rank = [&](int device) {
    return std::tie(devices_[device].batches, devices_[device].last_turn);
  };
  for (int device = 0; device < std::ssize(devices_); ++device) {
    const DeviceState& state = devices_[device];
    if (state.batches < kSlotsPerDevice && state.models.contains(model) &&
        (!best || rank(device) < rank(*best)))
      best = device;
  }
  return best;
}

}  // namespace inferry
