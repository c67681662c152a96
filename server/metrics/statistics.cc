#include "server/metrics/statistics.h"

#include "absl/time/clock.h"

namespace inferry {

void Statistics::Stages::Add(const Timings& timings) {
  h2d.Add(timings.h2d_ns);
  compute.Add(timings.compute_ns);
  d2h.Add(timings.d2h_ns);
}

void Statistics::AddBatch(int64_t items, const Timings& timings) {
  const std::lock_guard lock(mutex_);
  totals_.items += items;
  ++totals_.batches;
  totals_.by_batch_size[items].Add(timings);
}

void Statistics::AddRequest(const absl::StatusOr<InferResponse>& response, Duration duration) {
  const std::lock_guard lock(mutex_);
  totals_.last_request_ms = absl::ToUnixMillis(absl::Now());
  if (!response.ok()) return totals_.failures.Add(duration.count());
  totals_.successes.Add(duration.count());
  totals_.queue.Add(response->stats.queued.count());
  totals_.requests.Add(response->stats.timings);
}

Statistics::Totals Statistics::Snapshot() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

}  // namespace inferry
