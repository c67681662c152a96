#include "scheduler/policy/placement.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace inferry {
namespace {

// Requests are skipped only for a batch whose throughput is higher by this factor.
constexpr double kWorthSkipping = 1.03;

// The last batch that a lane has been given in a forecast.
struct Draft {
  const Request* leader = nullptr;
  TimePoint start;
  TimePoint end;
  TimePoint aim = kNever;  // The earliest aim() of its requests.
  int64_t items = 0;
  int64_t work = 0;
  int number = 0;  // 1 for the lane's next batch.

  void Add(const Request& request) {
    aim = std::min(aim, request.aim());
    items += request.shape.items;
    work += request.work;
  }
};

struct Offer {
  size_t lane;
  bool joins;
  TimePoint end;
};

bool CanJoin(const Request& request, const Draft& draft, const Lane& lane,
             const QueueOptions& options) {
  if (draft.leader == nullptr || draft.items + request.shape.items > options.max_batch_items ||
      draft.work + request.work > options.max_batch_bytes ||
      !request.MayShareBatchWith(*draft.leader) || draft.start > request.urgency.start_by)
    return false;
  const TimePoint aim = std::min(draft.aim, request.aim());
  return aim == kNever || lane.SafeEnd(draft.start, draft.work + request.work) <= aim;
}

std::optional<Offer> BestOffer(const Request& request, bool fill, const QueueOptions& options,
                               absl::Span<const Lane> lanes, absl::Span<const Draft> drafts) {
  std::optional<Offer> best;
  const auto rank = [&](const Offer& offer) { return std::pair(fill && !offer.joins, offer.end); };
  for (size_t i = 0; i < lanes.size(); ++i) {
    const Lane& lane = lanes[i];
    Offer offer{i, true, drafts[i].end + lane.cost->PerWork(request.work)};
    if (best && !(rank(offer) < rank(*best))) continue;
    if (!CanJoin(request, drafts[i], lane, options)) {
      offer = {i, false, offer.end + lane.cost->fixed()};
      if ((best && !(rank(offer) < rank(*best))) || !lane.MayServe(request, drafts[i].end))
        continue;
    }
    if (!Avoids(request, lane, lanes)) best = offer;
  }
  return best;
}

}  // namespace

TimePoint Lane::LatestStart(const Request& request) const {
  const auto& [priority, deadline, start_by] = request.urgency;
  return deadline == kNever ? start_by : std::min(start_by, deadline - cost->AtLeast(request.work));
}

bool Avoids(const Request& request, const Lane& lane, absl::Span<const Lane> lanes) {
  const auto has_failed = [&](const Lane& other) {
    return std::ranges::count(request.fault_history.devices, other.device) > 0;
  };
  return has_failed(lane) && std::ranges::any_of(lanes, [&](const Lane& other) {
           return !has_failed(other) && other.MayServe(request, other.free_at);
         });
}

void Place(const BatchQueue& queue, bool fill, std::vector<Lane>& lanes) {
  std::vector<Draft> drafts(lanes.size());
  for (size_t i = 0; i < lanes.size(); ++i) drafts[i].end = lanes[i].free_at;
  // The forecast ends once no batch that could be sent now can grow.
  int64_t unsettled = std::ranges::count(lanes, true, &Lane::has_room);
  const int64_t most_items = queue.options().max_batch_items;
  const auto is_settled = [&](const Draft& draft) {
    return draft.number > 1 || draft.items >= most_items;
  };
  for (size_t position = 0; position < std::min(queue.size(), kHorizon) && unsettled > 0;
       ++position) {
    const Request& request = queue[position];
    const std::optional<Offer> offer = BestOffer(request, fill, queue.options(), lanes, drafts);
    if (!offer) continue;
    Lane& lane = lanes[offer->lane];
    Draft& draft = drafts[offer->lane];
    const bool was_settled = is_settled(draft);
    if (!offer->joins) draft = {.leader = &request, .start = draft.end, .number = draft.number + 1};
    draft.end = offer->end;
    draft.Add(request);
    if (draft.number == 1) {
      if (!offer->joins) lane.first = position;
      lane.items = draft.items;
    }
    if (lane.has_room && !was_settled && is_settled(draft)) --unsettled;
  }
}

void PlaceForThroughput(const BatchQueue& queue, absl::Span<const Lane> lanes, Lane& lane) {
  const auto most_items = static_cast<size_t>(queue.options().max_batch_items);
  const size_t start =
      lane.items > 0 ? lane.first : queue.size() - std::min(queue.size(), most_items);
  double best_rate = 0;
  for (size_t first = start; first < std::min(queue.size(), start + kHorizon); ++first) {
    const Request& leader = queue[first];
    if (best_rate > 0 && leader.urgency.priority != queue[lane.first].urgency.priority) break;
    if (Avoids(leader, lane, lanes)) continue;
    Draft draft{.leader = &leader, .start = lane.free_at};
    size_t next = first;
    for (; next < queue.size() && CanJoin(queue[next], draft, lane, queue.options()); ++next)
      draft.Add(queue[next]);
    const double rate = static_cast<double>(draft.work) / Seconds(lane.cost->Expected(draft.work));
    if (rate > best_rate * kWorthSkipping) {
      best_rate = rate;
      lane.first = first;
      lane.items = draft.items;
    }
    // Skip a request only if its own deadline limits the batch, so that none starves.
    if (next == queue.size() || draft.items >= queue.options().max_batch_items ||
        lane.SafeEnd(draft.start, draft.work + queue[next].work) <= leader.aim())
      break;
  }
}

}  // namespace inferry
