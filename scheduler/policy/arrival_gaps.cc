#include "scheduler/policy/arrival_gaps.h"

#include <algorithm>

#include "absl/types/span.h"

namespace inferry {

void ArrivalGaps::Add(TimePoint arrival) {
  if (arrivals_ > 0) gaps_[(arrivals_ - 1) % gaps_.size()] = arrival - last_arrival_;
  ++arrivals_;
  last_arrival_ = arrival;
}

TimePoint ArrivalGaps::WaitUntil(Duration saving, int64_t waiting) const {
  const auto gaps = absl::MakeConstSpan(gaps_).subspan(0, std::max<size_t>(arrivals_, 1) - 1);
  Duration best_wait{};
  Duration best_gain{};
  for (const Duration seen : gaps) {
    if (seen > saving) continue;
    const Duration wait = seen + seen / 4;  // Margin for jitter.
    Duration gain{};
    for (const Duration gap : gaps)
      gain += gap <= wait ? saving - gap - waiting * gap : -waiting * wait;
    if (gain > best_gain || (gain == best_gain && gain > Duration() && wait > best_wait)) {
      best_gain = gain;
      best_wait = wait;
    }
  }
  return last_arrival_ + best_wait;
}

}  // namespace inferry
