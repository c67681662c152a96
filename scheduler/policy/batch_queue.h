#ifndef INFERRY_SCHEDULER_POLICY_BATCH_QUEUE_H_
#define INFERRY_SCHEDULER_POLICY_BATCH_QUEUE_H_

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "engine/tensor/signature.h"
#include "scheduler/api/request.h"

namespace inferry {

// How requests of different sizes are batched.
enum class PaddingMode {
  kExact,  // They share a batch, and each is computed at its own size.
  kZeros,  // They share a batch, and all are padded to the largest.
  kOff,    // They do not share a batch.
};

struct QueueOptions {
  int64_t max_batch_items = 8;
  bool splits_requests = true;  // Otherwise one of more rows than a batch has is refused.
  Duration max_delay{};         // How long a partial batch may wait for more requests.
  bool always_wait = false;     // Wait even when that is not expected to pay off.
  uint64_t default_priority = 2;
  // Added to a priority to compare it with other models', if the model has levels of its own.
  int64_t priority_shift = 0;
  int64_t max_items = 256;
  int64_t max_bytes = int64_t{512} << 20;
  // Both count input bytes with padding. A request over max_batch_bytes runs alone.
  int64_t max_batch_bytes = int64_t{64} << 20;
  int64_t max_request_bytes = int64_t{256} << 20;
  PaddingMode padding = PaddingMode::kExact;
  int64_t pad_multiple = 1;
  size_t max_requests = 0;           // In the queue; 0 for no limit.
  std::vector<int64_t> batch_sizes;  // Ascending. A batch is filled up to the next size.

  // A request's priority among those of all models. The lower goes first.
  uint64_t RankOf(uint64_t priority) const {
    constexpr uint64_t kMiddle = uint64_t{1} << 62;
    return kMiddle + std::min(priority == 0 ? default_priority : priority, kMiddle) +
           priority_shift;
  }
};

// The bytes of one item's inputs.
int64_t ItemBytes(const Signature& signature, const std::vector<Shape>& inputs);

// The cost model's unit of work: a batch's input bytes, counting at least one per item.
int64_t WorkOf(const Signature& signature, const BatchShape& batch);

// Grows `bounds` until `shapes` fit inside.
void Enclose(const std::vector<Shape>& shapes, std::vector<Shape>& bounds);

// One model's waiting requests, ordered by priority and then arrival. A batch is a leader plus the
// following requests that are closest to it in size. Has no clock and no thread.
class BatchQueue {
 public:
  // Limits on one batch, in addition to the options.
  struct Bounds {
    int64_t items = std::numeric_limits<int64_t>::max();
    // Whether a request may be in a batch with this total work. Null allows all.
    std::function<bool(const Request&, int64_t work)> allows;
  };

  struct Selection {
    std::vector<size_t> positions;  // The leader's first.
    int64_t items = 0;
    int64_t work = 0;
    bool full = false;  // Waiting could not make it any larger.
  };

  BatchQueue(QueueOptions options, Signature signature)
      : options_(std::move(options)), signature_(std::move(signature)) {}

  // Fills in the scheduler's fields of a new request. Returns RESOURCE_EXHAUSTED if padding makes
  // it too large.
  absl::Status Prepare(Request& request, TimePoint now) const;

  // Queues a prepared request. If the queue is full, evicts less urgent requests to `refusals`, or
  // else moves the new one there. An empty queue is never full.
  void Push(std::unique_ptr<Request> request, std::vector<Refusal>& refusals);

  // Requeues requests in their original order. They were accepted once, so no limit applies.
  void Return(std::vector<std::unique_ptr<Request>> requests);

  // Moves the requests for which `verdict` is an error to `refusals`.
  void Sweep(absl::FunctionRef<absl::Status(const Request&)> verdict,
             std::vector<Refusal>& refusals);

  const QueueOptions& options() const { return options_; }
  bool empty() const { return waiting_.empty(); }
  size_t size() const { return waiting_.size(); }
  const Request& operator[](size_t position) const { return *waiting_[position]; }
  int64_t items() const { return items_; }
  int64_t work() const { return work_; }
  // The work that a new request of this priority would wait behind.
  int64_t WorkAhead(uint64_t priority) const;

  Selection Select(size_t leader, const Bounds& bounds) const;
  Batch Pop(const Selection& selection);

  // Whether the queue would still be half empty after adding a request of this size.
  bool HasAmpleRoom(int64_t items, int64_t bytes) const {
    return CheckRoom(2 * (size() + 1), 2 * (items_ + items), 2 * (bytes_ + bytes)).ok();
  }

 private:
  // The requests after `leader` that may join it, the most alike first.
  std::vector<size_t> Candidates(size_t leader) const;
  absl::Status CheckRoom(size_t requests, int64_t items, int64_t bytes) const;
  void Insert(std::unique_ptr<Request> request);
  void Count(const Request& request, int sign);

  QueueOptions options_;
  Signature signature_;
  std::deque<std::unique_ptr<Request>> waiting_;
  int64_t items_ = 0;
  int64_t bytes_ = 0;
  int64_t work_ = 0;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_POLICY_BATCH_QUEUE_H_
