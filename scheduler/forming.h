#ifndef INFERRY_SCHEDULER_FORMING_H_
#define INFERRY_SCHEDULER_FORMING_H_

#include <optional>

#include "absl/types/span.h"
#include "scheduler/arrival_gaps.h"
#include "scheduler/batch_queue.h"
#include "scheduler/placement.h"

namespace inferry {

// What a lane's next batch depends on, besides the forecast.
struct FormingTerms {
  bool device_is_idle = true;  // A busy device takes only a batch that is full.
  bool may_wait = true;
  Duration longest_batch = Duration::max();
};

struct Forming {
  std::optional<BatchQueue::Selection> selection;
  TimePoint hold_until = kNever;  // If an idle device should wait for more requests.
};

// Picks the requests for the batch that the forecast has given `lane`, unless it is better to wait.
Forming FormBatch(const BatchQueue& queue, const ArrivalGaps& gaps, const Lane& lane,
                  absl::Span<const Lane> lanes, const FormingTerms& terms);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_FORMING_H_
