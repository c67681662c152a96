#ifndef INFERRY_SERVER_METRICS_STATISTICS_H_
#define INFERRY_SERVER_METRICS_STATISTICS_H_

#include <cstdint>
#include <map>
#include <mutex>

#include "absl/status/statusor.h"
#include "server/servable/servable.h"

namespace inferry {

// One model's totals for Triton's statistics extension. Thread-safe.
class Statistics {
 public:
  struct Sum {
    void Add(int64_t nanoseconds) { ++count, ns += nanoseconds; }

    int64_t count = 0;
    int64_t ns = 0;
  };
  struct Stages {
    void Add(const Timings& timings);

    Sum h2d, compute, d2h;
  };
  struct Totals {
    int64_t last_request_ms = 0;  // Since the Unix epoch.
    int64_t items = 0;
    int64_t batches = 0;
    Sum successes, failures, queue;
    Stages requests;
    std::map<int64_t, Stages> by_batch_size;
  };

  void AddBatch(int64_t items, const Timings& timings);
  void AddRequest(const absl::StatusOr<InferResponse>& response, Duration duration);
  Totals Snapshot() const;

 private:
  mutable std::mutex mutex_;
  Totals totals_;  // Guarded by mutex_.
};

}  // namespace inferry

#endif  // INFERRY_SERVER_METRICS_STATISTICS_H_
