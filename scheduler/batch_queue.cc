#include "scheduler/batch_queue.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace inferry {
namespace {

int64_t BytesOf(const Request& request) {
  int64_t bytes = 0;
  for (const auto& input : request.inputs) bytes += std::ssize(input);
  return bytes;
}

}  // namespace

absl::Status BatchQueue::Push(std::unique_ptr<Request>& request, TimePoint now) {
  if (!empty() && items_ + request->shape.items > options_.max_items) {
    return absl::UnavailableError(absl::StrCat("the queue is full, with ", items_,
                                               " items; try again later or raise max_queue_items"));
  }
  if (!empty() && bytes_ + BytesOf(*request) > options_.max_bytes) {
    return absl::UnavailableError(absl::StrCat("the queue is full, with ", bytes_,
                                               " bytes; try again later or raise max_queue_mb"));
  }
  request->arrived = now;
  Count(*request, 1);
  waiting_.push_back(std::move(request));
  return absl::OkStatus();
}

void BatchQueue::Return(std::vector<std::unique_ptr<Request>> requests) {
  for (std::unique_ptr<Request>& request : requests) {
    Count(*request, 1);
    const auto place = std::ranges::upper_bound(waiting_, request->arrived, {}, &Request::arrived);
    waiting_.insert(place, std::move(request));
  }
}

bool BatchQueue::IsNextBatchFull() const { return SelectBatch(0).full; }

std::optional<size_t> BatchQueue::FindFullBatch() const {
  for (size_t first = 0; first < waiting_.size(); ++first) {
    if (SelectBatch(first).full) return first;
  }
  return std::nullopt;
}

Batch BatchQueue::Pop(size_t first) {
  const Selection selection = SelectBatch(first);
  Batch batch{.items = selection.items};
  for (const size_t position : selection.positions) {
    Count(*waiting_[position], -1);
    batch.requests.push_back(std::move(waiting_[position]));
  }
  std::erase(waiting_, nullptr);
  return batch;
}

BatchQueue::Selection BatchQueue::SelectBatch(size_t start) const {
  const Request& first = *waiting_[start];
  Selection selection{
      {start}, first.shape.items, first.run_alone || first.shape.items >= options_.max_batch_items};
  for (size_t i = start + 1; i < waiting_.size() && !selection.full; ++i) {
    const Request& request = *waiting_[i];
    if (request.run_alone || request.shape.inputs != first.shape.inputs) continue;
    const int64_t items = selection.items + request.shape.items;
    selection.full = items >= options_.max_batch_items;
    if (items > options_.max_batch_items) break;
    selection.positions.push_back(i);
    selection.items = items;
  }
  return selection;
}

void BatchQueue::Count(const Request& request, int sign) {
  items_ += sign * request.shape.items;
  bytes_ += sign * BytesOf(request);
}

}  // namespace inferry
