#ifndef INFERRY_SERVER_METRICS_STATISTICS_H_
#define INFERRY_SERVER_METRICS_STATISTICS_H_

#include <cstdint>
#include <map>
#include <mutex>

#include "absl/status/statusor.h"
#include "protos/inference.pb.h"
#include "scheduler/api/request.h"

namespace inferry {

// One model's totals for Triton's statistics extension. Thread-safe.
class Statistics {
 public:
  void AddBatch(int64_t items, const Timings& timings);
  void AddRequest(const absl::StatusOr<Response>& response, Duration duration);

  // Without the model's name and version.
  inference::ModelStatistics Snapshot() const;

 private:
  mutable std::mutex mutex_;
  inference::ModelStatistics totals_;                           // Guarded by mutex_.
  std::map<int64_t, inference::InferBatchStatistics> batches_;  // Guarded by mutex_.
};

}  // namespace inferry

#endif  // INFERRY_SERVER_METRICS_STATISTICS_H_
