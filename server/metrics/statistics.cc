#include "server/metrics/statistics.h"

#include "absl/time/clock.h"

namespace inferry {
namespace {

void Add(inference::StatisticDuration* total, int64_t ns) {
  total->set_count(total->count() + 1);
  total->set_ns(total->ns() + ns);
}

template <typename Totals>
void AddStages(Totals& totals, const Timings& timings) {
  Add(totals.mutable_compute_input(), timings.h2d_ns);
  Add(totals.mutable_compute_infer(), timings.compute_ns);
  Add(totals.mutable_compute_output(), timings.d2h_ns);
}

}  // namespace

void Statistics::AddBatch(int64_t items, const Timings& timings) {
  const std::lock_guard lock(mutex_);
  totals_.set_inference_count(totals_.inference_count() + items);
  totals_.set_execution_count(totals_.execution_count() + 1);
  batches_[items].set_batch_size(items);
  AddStages(batches_[items], timings);
}

void Statistics::AddRequest(const absl::StatusOr<Response>& response, Duration duration) {
  const std::lock_guard lock(mutex_);
  totals_.set_last_inference(absl::ToUnixMillis(absl::Now()));
  inference::InferStatistics& requests = *totals_.mutable_inference_stats();
  if (!response.ok()) return Add(requests.mutable_fail(), duration.count());
  Add(requests.mutable_success(), duration.count());
  Add(requests.mutable_queue(), response->queued.count());
  AddStages(requests, response->timings);
}

inference::ModelStatistics Statistics::Snapshot() const {
  const std::lock_guard lock(mutex_);
  inference::ModelStatistics snapshot = totals_;
  // perf_analyzer reads each of these without a check.
  inference::InferStatistics& requests = *snapshot.mutable_inference_stats();
  for (int i = 0; i < inference::InferStatistics::descriptor()->field_count(); ++i)
    inference::InferStatistics::GetReflection()->MutableMessage(
        &requests, inference::InferStatistics::descriptor()->field(i));
  for (const auto& [items, totals] : batches_) *snapshot.add_batch_stats() = totals;
  return snapshot;
}

}  // namespace inferry
