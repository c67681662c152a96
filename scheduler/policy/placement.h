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

// A forecast looks no further into a queue.
inline constexpr size_t kHorizon = 4096;

// A device that has the model.
struct Lane {
  int device = 0;
  const CostModel* cost = nullptr;
  TimePoint free_at;
  bool has_room = false;  // It could be given a batch now.

  // The next batch that it should run: so many items, from this place in the queue on.
  size_t first = 0;
  int64_t items = 0;

  // When a batch that starts at `start` has very likely ended.
  TimePoint SafeEnd(TimePoint start, int64_t work) const { return start + cost->Likely(work); }
  // The last moment at which a batch could start here and have the request on time.
  TimePoint LatestStart(const Request& request) const;
  bool MayServe(const Request& request, TimePoint start) const {
    return start <= LatestStart(request);
  }
};

// Whether a request should stay off a device: it has lost a worker there, and none on some other
// that could serve it in time.
bool Avoids(const Request& request, const Lane& lane, absl::Span<const Lane> lanes);

// Plays the queue through in order, each request going where it finishes first, and sets the lanes'
// next batches. A slow device so gets the request that would otherwise wait longer than it takes,
// or none. With `fill`, a batch that can take a request gets it, though another would be sooner.
void Place(const BatchQueue& queue, bool fill, std::vector<Lane>& lanes);

// For when not all may be served: moves a lane's next batch past requests whose deadlines
// would keep it wastefully small. A lane that has none gets the last in the queue, which the others
// would not reach much sooner.
void PlaceForThroughput(const BatchQueue& queue, absl::Span<const Lane> lanes, Lane& lane);

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_POLICY_PLACEMENT_H_
