#ifndef INFERRY_SCHEDULER_POLICY_BATCH_DECISION_H_
#define INFERRY_SCHEDULER_POLICY_BATCH_DECISION_H_

#include <optional>

#include "absl/types/span.h"
#include "scheduler/policy/arrival_gaps.h"
#include "scheduler/policy/batch_queue.h"
#include "scheduler/policy/placement.h"

namespace inferry {

// What a lane's next batch depends on, besides the forecast.
struct BatchConstraints {
  bool device_is_idle = true;  // A busy device takes only full batches.
  bool may_wait = true;
  Duration longest_batch = Duration::max();
  int64_t most_work = INT64_MAX;
};

struct BatchDecision {
  std::optional<BatchQueue::Selection> selection;
  TimePoint hold_until = kNever;  // Set if an idle device should wait for more requests.
};

// Picks the requests for the batch that Place forecast for `lane`, or decides to wait.
BatchDecision FormBatch(const BatchQueue& queue, const ArrivalGaps& gaps, const Lane& lane,
                        absl::Span<const Lane> lanes, const BatchConstraints& terms);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_POLICY_BATCH_DECISION_H_
