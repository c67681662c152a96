#include "scheduler/policy/batch_queue.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/base/text.h"
#include "engine/tensor/tensor.h"
#include "scheduler/api/queue_full.h"

namespace inferry {
namespace {

// How many batches' worth of requests are considered as candidates for a batch.
constexpr int64_t kLookAhead = 8;
// Per batch. A worker keeps a plan for each shape, and reports all their outputs in one message.
constexpr size_t kMostShapes = 32;
// With kZeros, padding may grow a batch by at most this factor.
constexpr int64_t kMostGrowth = 4;

// The fraction of the two shapes' bounding box that the smaller one fills; 1 if they are equal.
double Likeness(const Signature& signature, const std::vector<Shape>& a,
                const std::vector<Shape>& b) {
  if (a == b) return 1;
  std::vector<Shape> bounds = a;
  Enclose(b, bounds);
  return static_cast<double>(std::min(ItemBytes(signature, a), ItemBytes(signature, b))) /
         static_cast<double>(std::max<int64_t>(ItemBytes(signature, bounds), 1));
}

int64_t BytesOf(const Request& request) {
  int64_t bytes = 0;
  for (const ByteSpans& input : request.inputs) bytes += static_cast<int64_t>(TotalSize(input));
  return std::max(bytes, request.held_bytes);
}

std::pair<uint64_t, TimePoint> OrderOf(const std::unique_ptr<Request>& request) {
  return {request->urgency.priority, request->arrived};
}

}  // namespace

int64_t ItemBytes(const Signature& signature, const std::vector<Shape>& inputs) {
  // In floating point, since the bounding box of two legal shapes may overflow int64.
  double bytes = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    auto product = static_cast<double>(SizeOf(signature.inputs[i].dtype));
    for (const int64_t size : inputs[i]) product *= static_cast<double>(size);
    bytes += product;
  }
  return static_cast<int64_t>(std::min(bytes, 0x1p34));
}

int64_t WorkOf(const Signature& signature, const BatchShape& batch) {
  return batch.items * std::max<int64_t>(ItemBytes(signature, batch.inputs), 1);
}

void Enclose(const std::vector<Shape>& shapes, std::vector<Shape>& bounds) {
  for (size_t i = 0; i < shapes.size(); ++i) {
    for (size_t axis = 0; axis < shapes[i].size(); ++axis)
      bounds[i][axis] = std::max(bounds[i][axis], shapes[i][axis]);
  }
}

absl::Status BatchQueue::Prepare(Request& request, TimePoint now) const {
  request.arrived = now;
  if (request.urgency.priority == 0) request.urgency.priority = options_.default_priority;
  request.extents = request.shape.inputs;
  for (const auto& [port, axis] : signature_.paddable_axes)
    request.extents[port][axis] = RoundUp(request.extents[port][axis], options_.pad_multiple);
  request.work = WorkOf(signature_, {request.shape.items, request.extents});
  if (request.extents == request.shape.inputs) return absl::OkStatus();
  const auto refusal = [&](const auto&... limit) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "padded to multiples of ", options_.pad_multiple, ", ", limit..., "; send less"));
  };
  for (size_t i = 0; i < request.extents.size(); ++i) {
    if (const absl::Status status = CheckShape(request.extents[i], Emptiness::kAllowed);
        !status.ok())
      return refusal("input ", Quoted(signature_.inputs[i].name), ": ", status.message());
  }
  if (request.work <= options_.max_request_bytes) return absl::OkStatus();
  return refusal("the inputs have ", request.work, " bytes and max_request_mb allows ",
                 options_.max_request_bytes);
}

absl::Status BatchQueue::CheckRoom(size_t requests, int64_t items, int64_t bytes) const {
  const auto full = [](int64_t count, const char* unit, const char* key) {
    return QueueFullError("the queue is full, with ", count, " ", unit,
                          "; try again later or raise ", key);
  };
  if (options_.max_requests > 0 && requests > options_.max_requests)
    return full(std::ssize(waiting_), "requests", "max_queue_size");
  if (items > options_.max_items) return full(items_, "items", "max_queue_items");
  if (bytes > options_.max_bytes) return full(bytes_, "bytes", "max_queue_mb");
  return absl::OkStatus();
}

void BatchQueue::Push(std::unique_ptr<Request> request, std::vector<Refusal>& refusals) {
  if (request->is_admitted) return Insert(std::move(request));
  int64_t items = items_ + request->shape.items;
  int64_t bytes = bytes_ + BytesOf(*request);
  const absl::Status full = CheckRoom(size() + 1, items, bytes);
  size_t kept = size();
  for (; kept > 0 && !CheckRoom(kept + 1, items, bytes).ok(); --kept) {
    const Request& last = *waiting_[kept - 1];
    if (last.urgency.priority <= request->urgency.priority)
      return refusals.push_back({std::move(request), full});
    items -= last.shape.items;
    bytes -= BytesOf(last);
  }
  for (; size() > kept; waiting_.pop_back()) {
    Count(*waiting_.back(), -1);
    refusals.push_back({std::move(waiting_.back()),
                        QueueFullError("a more urgent request took its place: ", full.message())});
  }
  Insert(std::move(request));
}

void BatchQueue::Return(std::vector<std::unique_ptr<Request>> requests) {
  for (std::unique_ptr<Request>& request : requests) Insert(std::move(request));
}

void BatchQueue::Sweep(absl::FunctionRef<absl::Status(const Request&)> verdict,
                       std::vector<Refusal>& refusals) {
  for (std::unique_ptr<Request>& request : waiting_) {
    absl::Status reason = verdict(*request);
    if (reason.ok()) continue;
    Count(*request, -1);
    refusals.push_back({std::move(request), std::move(reason)});
  }
  std::erase(waiting_, nullptr);
}

int64_t BatchQueue::WorkAhead(uint64_t priority) const {
  int64_t work = work_;
  for (size_t i = size(); i > 0 && waiting_[i - 1]->urgency.priority > priority; --i)
    work -= waiting_[i - 1]->work;
  return work;
}

Batch BatchQueue::Pop(const Selection& selection) {
  Batch batch{.items = selection.items, .work = selection.work};
  for (const size_t position : selection.positions) {
    Count(*waiting_[position], -1);
    batch.requests.push_back(std::move(waiting_[position]));
  }
  // Compact only up to the last taken position, so that a long queue costs no extra.
  const auto end =
      waiting_.begin() + static_cast<int64_t>(std::ranges::max(selection.positions)) + 1;
  waiting_.erase(std::remove(waiting_.begin(), end, nullptr), end);
  return batch;
}

std::vector<size_t> BatchQueue::Candidates(size_t leader) const {
  const Request& first = *waiting_[leader];
  // With a fixed batch size, each distinct shape would cost a full run.
  const bool mixes = options_.padding == PaddingMode::kZeros ||
                     (options_.padding == PaddingMode::kExact && signature_.fixed_rows == 1);
  std::vector<std::pair<double, size_t>> ranked;
  for (size_t i = leader + 1;
       i < waiting_.size() && std::ssize(ranked) < kLookAhead * options_.max_batch_items; ++i) {
    const Request& request = *waiting_[i];
    if (request.MayShareBatchWith(first) && (mixes || request.extents == first.extents))
      ranked.emplace_back(-Likeness(signature_, first.extents, request.extents), i);
  }
  std::ranges::sort(ranked);
  std::vector<size_t> positions;
  positions.reserve(ranked.size());
  for (const auto& [likeness, position] : ranked) positions.push_back(position);
  return positions;
}

BatchQueue::Selection BatchQueue::Select(size_t leader, const Bounds& bounds) const {
  const Request& first = *waiting_[leader];
  // A batch of fault suspects counts as full, since no new request can join its group.
  Selection selection{{leader}, first.shape.items, first.work, first.fault_history.group != 0};
  if (first.run_alone || first.shape.items >= options_.max_batch_items ||
      first.work >= options_.max_batch_bytes) {
    selection.full = true;
    return selection;
  }
  const Request* most_pressed = &first;
  int64_t own_work = first.work;
  std::vector<Shape> box = first.extents;
  std::set<std::vector<Shape>> shapes = {first.extents};
  for (const size_t position : Candidates(leader)) {
    const Request& request = *waiting_[position];
    const int64_t items = selection.items + request.shape.items;
    std::vector<Shape> joint_box = box;
    Enclose(request.extents, joint_box);
    const int64_t work = options_.padding == PaddingMode::kZeros
                             ? WorkOf(signature_, {items, joint_box})
                             : own_work + request.work;
    if (work > kMostGrowth * (own_work + request.work)) continue;
    if (items > options_.max_batch_items || work > options_.max_batch_bytes ||
        (shapes.size() == kMostShapes && !shapes.contains(request.extents)) ||
        (bounds.allows && !bounds.allows(*most_pressed, work))) {
      selection.full = true;
      break;
    }
    if (items > bounds.items) break;
    if (bounds.allows && !bounds.allows(request, work)) continue;
    selection.positions.push_back(position);
    selection.items = items;
    selection.work = work;
    if (request.aim() < most_pressed->aim()) most_pressed = &request;
    own_work += request.work;
    box = std::move(joint_box);
    shapes.insert(request.extents);
  }
  selection.full |= selection.items == options_.max_batch_items;
  return selection;
}

void BatchQueue::Insert(std::unique_ptr<Request> request) {
  Count(*request, 1);
  const auto place = std::ranges::upper_bound(waiting_, OrderOf(request), {}, OrderOf);
  waiting_.insert(place, std::move(request));
}

void BatchQueue::Count(const Request& request, int sign) {
  items_ += sign * request.shape.items;
  work_ += sign * request.work;
  bytes_ += sign * BytesOf(request);
}

}  // namespace inferry
