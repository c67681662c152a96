#ifndef INFERRY_SCHEDULER_BATCH_QUEUE_H_
#define INFERRY_SCHEDULER_BATCH_QUEUE_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "engine/core/signature.h"
#include "scheduler/request.h"

namespace inferry {

// What becomes of requests of different sizes.
enum class PaddingMode {
  kExact,  // They share a batch, and each is computed at its own size.
  kZeros,  // They share a batch, and all are padded to the largest and computed so.
  kOff,    // They do not share a batch.
};

struct QueueOptions {
  int64_t max_batch_items = 8;
  Duration max_delay{};  // How long a batch that is not full may wait for company.
  int64_t max_items = 256;
  int64_t max_bytes = int64_t{512} << 20;
  // These two count inputs with their padding. A request over the first runs alone.
  int64_t max_batch_bytes = int64_t{64} << 20;
  int64_t max_request_bytes = int64_t{256} << 20;
  PaddingMode padding = PaddingMode::kExact;
  int64_t pad_multiple = 1;
  std::vector<int64_t> batch_sizes;  // Ascending. A batch is filled up to the next with zeros.
};

// The bytes of one item's inputs.
int64_t ItemBytes(const Signature& signature, const std::vector<Shape>& inputs);

// Grows `bounds` until `shapes` fit inside.
void Enclose(const std::vector<Shape>& shapes, std::vector<Shape>& bounds);

// One model's waiting requests. A batch is the oldest request, so that none starves, and those of
// the next ones that are nearest to it in size. Has no clock and no thread.
class BatchQueue {
 public:
  BatchQueue(QueueOptions options, Signature signature)
      : options_(std::move(options)), signature_(std::move(signature)) {}

  // Takes `request` and sets its extents, or leaves it: UNAVAILABLE if the queue is full, which an
  // empty one never is, and RESOURCE_EXHAUSTED if padding makes the request too large.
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

  absl::Status SetExtents(Request& request) const;
  // The requests after `start` that may join it, the most alike first.
  std::vector<size_t> Candidates(size_t start) const;
  Selection SelectBatch(size_t start) const;
  void Count(const Request& request, int sign);

  QueueOptions options_;
  Signature signature_;
  std::deque<std::unique_ptr<Request>> waiting_;
  int64_t items_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_BATCH_QUEUE_H_
