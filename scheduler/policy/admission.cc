#include "scheduler/policy/admission.h"

#include <algorithm>
#include <chrono>

#include "absl/strings/str_format.h"

namespace inferry {
namespace {

constexpr std::chrono::seconds kHasteMemory(10);
constexpr double kMemoryInRequests = 64;
constexpr double kComfortableWaitingShare = 0.3;
constexpr double kWaitingShareUnderOverload = 0.75;

double Milliseconds(Duration duration) { return std::max(Seconds(duration) * 1e3, 0.0); }

// The work that a lane completes in `time`, in batches of up to `batch_work`.
double Capacity(const CostModel& cost, Duration time, int64_t batch_work) {
  const Duration whole = std::max(cost.Expected(batch_work), Duration(1));
  const double part = Seconds(time % whole - cost.fixed()) /
                      Seconds(std::max(cost.PerWork(batch_work), Duration(1)));
  return (static_cast<double>(time / whole) + std::max(part, 0.0)) *
         static_cast<double>(batch_work);
}

// Whether the lanes can finish the queued work and start the request within `share` of its slack.
bool HasTimeFor(const Request& request, const BatchQueue& queue, absl::Span<const Lane> lanes,
                double share) {
  // Batches are formed from the queued requests, which may be far larger than this one.
  const auto requests = static_cast<int64_t>(queue.size()) + 1;
  const int64_t mean_work = (queue.work() + request.work) / requests;
  const int64_t most_requests =
      std::min(queue.options().max_batch_items * requests / (queue.items() + request.shape.items),
               queue.options().max_batch_bytes / mean_work);
  const int64_t batch_work = mean_work * std::max<int64_t>(most_requests, 1);
  double capacity = 0;
  for (const Lane& lane : lanes) {
    const Duration slack = lane.LatestStart(request) - request.arrived;
    if (slack < Duration()) continue;
    const TimePoint start = request.arrived + Scaled(slack, share);
    if (start < lane.free_at) continue;
    const Duration time = start - lane.free_at + lane.cost->Expected(request.work);
    capacity += std::max(Capacity(*lane.cost, time, batch_work), static_cast<double>(request.work));
  }
  return capacity >= static_cast<double>(queue.WorkAhead(request.urgency.priority) + request.work);
}

// Names whichever limit is tighter. A missed `timeout` is UNAVAILABLE, as in Triton.
absl::Status TooLate(const Request& request, absl::Span<const Lane> lanes, absl::string_view why) {
  const auto& [priority, deadline, start_by] = request.urgency;
  if (LatestStart(request, lanes) == start_by) {
    return absl::UnavailableError(absl::StrFormat(
        "the request cannot start within its timeout: %s; try again later or allow more time",
        why));
  }
  return absl::DeadlineExceededError(absl::StrFormat(
      "the request cannot meet its deadline, %.1f ms after its arrival: %s; allow more time",
      Milliseconds(deadline - request.arrived), why));
}

}  // namespace

absl::Status Admission::Check(const Request& request, const BatchQueue& queue,
                              absl::Span<const Lane> lanes) {
  is_tight_ = false;
  // No lanes means that a worker is restarting, which is quick.
  if (lanes.empty()) return absl::OkStatus();
  const Duration slack = LatestStart(request, lanes) - request.arrived;
  if (slack < Duration()) {
    Duration fastest = Duration::max();
    for (const Lane& lane : lanes) fastest = std::min(fastest, lane.cost->Expected(request.work));
    return TooLate(request, lanes,
                   request.urgency.start_by < request.arrived
                       ? "that has passed"
                       : absl::StrFormat("it takes about %.1f ms", Milliseconds(fastest)));
  }
  if ((request.arrived - last_shed_) / 4 > slack) shed_share_ = 0;
  is_tight_ = !queue.empty() && !HasTimeFor(request, queue, lanes, kComfortableWaitingShare);
  if (HasTimeFor(request, queue, lanes, is_overloaded() ? kWaitingShareUnderOverload : 1))
    return absl::OkStatus();
  Count(Fate::kTooLate, request.arrived);
  return TooLate(request, lanes,
                 absl::StrFormat("the devices are busy and %d items wait", queue.items()));
}

void Admission::Count(Fate fate, TimePoint now) {
  const bool is_shed = fate != Fate::kAccepted;
  shed_share_ += ((is_shed ? 1 : 0) - shed_share_) / kMemoryInRequests;
  last_fate_ = fate;
  if (is_shed) last_shed_ = now;
}

bool Admission::IsInTheWay(const Request& request) const {
  if (is_overloaded() && last_fate_ == Fate::kNoRoom) return true;
  return is_tight_ && request.urgency.is_timed();
}

void RecentSlack::Add(const Request& request, Duration slack) {
  if (slack < Duration() || (request.arrived < forget_at_ && slack / 2 > slack_)) return;
  slack_ = slack;
  priority_ = request.urgency.priority;
  forget_at_ = request.arrived + kHasteMemory;
}

Duration RecentSlack::LongestBatch(std::optional<uint64_t> priority, TimePoint now) const {
  // Halved: the next batch is copied in before one ends, so a wait can exceed one batch.
  return now < forget_at_ && (!priority || *priority > priority_) ? slack_ / 2 : Duration::max();
}

TimePoint LatestStart(const Request& request, absl::Span<const Lane> lanes) {
  if (lanes.empty()) return std::min(request.urgency.start_by, request.urgency.deadline);
  TimePoint latest = TimePoint::min();
  for (const Lane& lane : lanes) latest = std::max(latest, lane.LatestStart(request));
  return latest;
}

absl::Status CheckStillWanted(const Request& request, absl::Span<const Lane> lanes, TimePoint now) {
  if (now > LatestStart(request, lanes)) {
    return TooLate(request, lanes,
                   absl::StrFormat("it has waited %.1f ms", Milliseconds(now - request.arrived)));
  }
  if (request.cancelled != nullptr && *request.cancelled)
    return absl::CancelledError("the client cancelled the request");
  return absl::OkStatus();
}

}  // namespace inferry
