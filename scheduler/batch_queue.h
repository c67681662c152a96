#ifndef INFERRY_SCHEDULER_BATCH_QUEUE_H_
#define INFERRY_SCHEDULER_BATCH_QUEUE_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "scheduler/request.h"

namespace inferry {

struct QueueOptions {
  int64_t max_batch_items = 8;
  Duration max_delay{};  // How long a batch that is not full may wait for company.
  int64_t max_items = 256;
  int64_t max_bytes = int64_t{512} << 20;
};

// One model's waiting requests. A batch is the oldest request and the later ones of its shape that
// fit. Has no clock and no thread.
class BatchQueue {
 public:
  explicit BatchQueue(const QueueOptions& options) : options_(options) {}

  // Takes `request`, or leaves it and gives UNAVAILABLE. An empty queue takes any request.
  absl::Status Push(std::unique_ptr<Request>& request, TimePoint now);

  // Puts requests back in order of arrival. They were accepted once, so no limit applies.
  void Return(std::vector<std::unique_ptr<Request>> requests);

  bool empty() const { return waiting_.empty(); }
  int64_t items() const { return items_; }

  // The rest need a queue that is not empty.
  TimePoint oldest_arrival() const { return waiting_.front()->arrived; }
  // When the next batch has waited long enough.
  TimePoint deadline() const { return oldest_arrival() + options_.max_delay; }
  // Whether waiting could not make the next batch any larger.
  bool IsNextBatchFull() const;
  // Where the oldest batch starts that is full, be it the next or one of another shape.
  std::optional<size_t> FindFullBatch() const;
  Batch Pop(size_t first = 0);

 private:
  struct Selection {
    std::vector<size_t> positions;
    int64_t items = 0;
    bool full = false;
  };
  Selection SelectBatch(size_t start) const;
  void Count(const Request& request, int sign);

  QueueOptions options_;
  std::deque<std::unique_ptr<Request>> waiting_;
  int64_t items_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_BATCH_QUEUE_H_
