#include "scheduler/policy/batch_decision.h"

#include <algorithm>
#include <utility>

namespace inferry {
namespace {

using Selection = BatchQueue::Selection;

bool Holds(const Selection& selection, size_t position) {
  return std::ranges::count(selection.positions, position) > 0;
}

// Limits the wait so that no request, in the batch or behind it, loses over half of its slack.
TimePoint LatestHold(const BatchQueue& queue, const Selection& selection, const Lane& lane) {
  const Request& leader = queue[selection.positions[0]];
  const Duration batch = lane.cost->Likely(selection.work + leader.work);
  TimePoint hold = leader.arrived + queue.options().max_delay;
  for (size_t position = 0; position < std::min(queue.size(), kHorizon) && hold > lane.free_at;
       ++position) {
    const Request& request = queue[position];
    if (!request.urgency.is_timed()) continue;
    const TimePoint latest =
        Holds(selection, position)
            ? std::min(request.aim() - batch, request.urgency.start_by)
            : std::min(request.aim() - lane.cost->Likely(request.work), request.urgency.start_by) -
                  batch;
    hold = std::min(hold, request.arrived + (latest - request.arrived) / 2);
  }
  return hold;
}

// The net time saved if one more request of size `work` joined the batch.
Duration SavingOfJoining(int64_t work, const Selection& selection, const Lane& lane,
                         absl::Span<const Lane> lanes) {
  // The newcomer saves the fixed cost of another batch, or less if another device is free.
  const TimePoint end = lane.free_at + lane.cost->Expected(selection.work + work);
  Duration saving = lane.cost->fixed();
  for (const Lane& other : lanes) {
    if (other.device != lane.device)
      saving = std::min(saving, other.free_at + other.cost->Expected(work) - end);
  }
  // It also delays each request already in the batch.
  return saving - std::ssize(selection.positions) * lane.cost->PerWork(work);
}

}  // namespace

BatchDecision FormBatch(const BatchQueue& queue, const ArrivalGaps& gaps, const Lane& lane,
                        absl::Span<const Lane> lanes, const BatchConstraints& terms) {
  const auto allows = [&](const Request& request, int64_t work) {
    return lane.SafeEnd(lane.free_at, work) <= request.aim() &&
           lane.free_at <= request.urgency.start_by &&
           lane.cost->Expected(work) <= terms.longest_batch && work <= terms.most_work &&
           !Avoids(request, lane, lanes);
  };
  const BatchQueue::Bounds bounds = {lane.items, allows};
  Selection selection = queue.Select(lane.first, bounds);
  if (selection.full || (terms.device_is_idle && !terms.may_wait)) return {std::move(selection)};
  if (!terms.device_is_idle) return {};

  TimePoint hold = LatestHold(queue, selection, lane);
  if (hold > lane.free_at && !queue.options().always_wait) {
    const Duration saving = SavingOfJoining(queue[lane.first].work, selection, lane, lanes);
    hold = std::min(hold, gaps.WaitUntil(saving, std::ssize(selection.positions)));
  }
  if (hold <= lane.free_at) return {std::move(selection)};

  // A full batch of another shape need not wait behind this one.
  for (size_t leader = lane.first + 1; leader < std::min(queue.size(), kHorizon); ++leader) {
    if (Holds(selection, leader) || !allows(queue[leader], queue[leader].work)) continue;
    if (Selection other = queue.Select(leader, bounds); other.full) return {std::move(other)};
  }
  return {.hold_until = hold};
}

}  // namespace inferry
