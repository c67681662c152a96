#ifndef INFERRY_SCHEDULER_POLICY_PLACEMENT_H_
#define INFERRY_SCHEDULER_POLICY_PLACEMENT_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "scheduler/api/request.h"
#include "scheduler/policy/batch_queue.h"
#include "scheduler/policy/cost_model.h"

namespace inferry {

// The most queued requests that a forecast looks at.
inline constexpr size_t kHorizon = 4096;

// A device that has the model loaded, as a forecast sees it.
struct Lane {
  int device = 0;
  const CostModel* cost = nullptr;
  TimePoint free_at;
  bool has_room = false;   // It could be given a batch now.
  bool overtakes = false;  // That batch would run in a pause of the running one.

  // The forecast's next batch for this lane: `items` items, starting at queue position `first`.
  size_t first = 0;
  int64_t items = 0;

  // When a batch that starts at `start` has very likely ended.
  TimePoint SafeEnd(TimePoint start, int64_t work) const { return start + cost->Likely(work); }
  // The latest start on this lane at which the request could still be on time.
  TimePoint LatestStart(const Request& request) const;
  bool MayServe(const Request& request, TimePoint start) const {
    return start <= LatestStart(request);
  }
};

// Whether a request should avoid `lane`: a worker was lost on it there, and another lane without
// such a loss could serve it in time.
bool Avoids(const Request& request, const Lane& lane, absl::Span<const Lane> lanes);

// The forecast. Simulates the queue in order, placing each request where it finishes first, and
// sets each lane's next batch. A slow device thus gets only requests that would take longer
// elsewhere. With `fill`, a request joins an open batch even if a new one would finish sooner.
void Place(const BatchQueue& queue, bool fill, std::vector<Lane>& lanes);

// For overload: moves a lane's next batch past requests whose deadlines would keep it wastefully
// small. A lane with no batch takes the queue's tail, which others would not reach much sooner.
void PlaceForThroughput(const BatchQueue& queue, absl::Span<const Lane> lanes, Lane& lane);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_POLICY_PLACEMENT_H_
