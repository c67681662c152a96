#ifndef INFERRY_SERVER_STATISTICS_H_
#define INFERRY_SERVER_STATISTICS_H_

#include <cstdint>
#include <map>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "protos/inference.pb.h"
#include "scheduler/request.h"

namespace inferry {

// One model's totals for Triton's statistics extension. Thread-safe.
class Statistics {
 public:
  void AddBatch(int64_t items, const Timings& timings);
  void AddRequest(const absl::StatusOr<Response>& response, Duration duration);

  // Without the model's name and version.
  inference::ModelStatistics Snapshot() const;

 private:
  mutable absl::Mutex mutex_;
  inference::ModelStatistics totals_ ABSL_GUARDED_BY(mutex_);
  std::map<int64_t, inference::InferBatchStatistics> batches_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace inferry

#endif  // INFERRY_SERVER_STATISTICS_H_
