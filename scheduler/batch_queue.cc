#include "scheduler/batch_queue.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/core/status_macros.h"
#include "engine/core/tensor.h"
#include "engine/core/text.h"

namespace inferry {
namespace {

// How many batches' worth of requests are looked at for company.
constexpr int64_t kLookAhead = 8;
// A worker keeps a plan for each, and reports each one's outputs in one message.
constexpr size_t kMostShapes = 32;
// With kZeros, a batch is at most this many times as large as its items.
constexpr int64_t kMostGrowth = 4;

// 1 for equal shapes, and less the more of their bounding box the smaller leaves empty.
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
  for (const auto& input : request.inputs) bytes += std::ssize(input);
  return bytes;
}

}  // namespace

int64_t ItemBytes(const Signature& signature, const std::vector<Shape>& inputs) {
  // In floating point, as the bounding box of two legal shapes may be past any integer.
  double bytes = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    auto product = static_cast<double>(SizeOf(signature.inputs[i].dtype));
    for (const int64_t size : inputs[i]) product *= static_cast<double>(size);
    bytes += product;
  }
  return static_cast<int64_t>(std::min(bytes, 0x1p34));
}

void Enclose(const std::vector<Shape>& shapes, std::vector<Shape>& bounds) {
  for (size_t i = 0; i < shapes.size(); ++i) {
    for (size_t axis = 0; axis < shapes[i].size(); ++axis)
      bounds[i][axis] = std::max(bounds[i][axis], shapes[i][axis]);
  }
}

absl::Status BatchQueue::SetExtents(Request& request) const {
  request.extents = request.shape.inputs;
  for (const auto& [port, axis] : signature_.paddable_axes)
    request.extents[port][axis] = RoundUp(request.extents[port][axis], options_.pad_multiple);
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
  const int64_t bytes = request.shape.items * ItemBytes(signature_, request.extents);
  if (bytes <= options_.max_request_bytes) return absl::OkStatus();
  return refusal("the inputs have ", bytes, " bytes and max_request_mb allows ",
                 options_.max_request_bytes);
}

absl::Status BatchQueue::Push(std::unique_ptr<Request>& request, TimePoint now) {
  RETURN_IF_ERROR(SetExtents(*request));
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

std::vector<size_t> BatchQueue::Candidates(size_t start) const {
  const Request& first = *waiting_[start];
  // Each shape would take a whole run of a file whose batch is fixed.
  const bool mixes = options_.padding == PaddingMode::kZeros ||
                     (options_.padding == PaddingMode::kExact && signature_.fixed_rows == 1);
  std::vector<std::pair<double, size_t>> ranked;
  for (size_t i = start + 1;
       i < waiting_.size() && std::ssize(ranked) < kLookAhead * options_.max_batch_items; ++i) {
    const Request& request = *waiting_[i];
    if (!request.run_alone && (mixes || request.extents == first.extents))
      ranked.emplace_back(-Likeness(signature_, first.extents, request.extents), i);
  }
  std::ranges::sort(ranked);
  std::vector<size_t> positions;
  positions.reserve(ranked.size());
  for (const auto& [likeness, position] : ranked) positions.push_back(position);
  return positions;
}

BatchQueue::Selection BatchQueue::SelectBatch(size_t start) const {
  const Request& first = *waiting_[start];
  int64_t own_bytes = first.shape.items * ItemBytes(signature_, first.extents);
  Selection selection{{start},
                      first.shape.items,
                      first.run_alone || first.shape.items >= options_.max_batch_items ||
                          own_bytes >= options_.max_batch_bytes};
  if (selection.full) return selection;
  std::vector<Shape> bounds = first.extents;
  std::set<std::vector<Shape>> shapes = {first.extents};
  for (const size_t position : Candidates(start)) {
    const Request& request = *waiting_[position];
    const int64_t items = selection.items + request.shape.items;
    const int64_t joint_bytes =
        own_bytes + request.shape.items * ItemBytes(signature_, request.extents);
    std::vector<Shape> joint_bounds = bounds;
    Enclose(request.extents, joint_bounds);
    const int64_t bytes = options_.padding == PaddingMode::kZeros
                              ? items * ItemBytes(signature_, joint_bounds)
                              : joint_bytes;
    if (bytes > kMostGrowth * joint_bytes) continue;
    shapes.insert(request.extents);
    const bool overflows = items > options_.max_batch_items || bytes > options_.max_batch_bytes ||
                           shapes.size() > kMostShapes;
    selection.full = overflows || items == options_.max_batch_items;
    if (overflows) break;
    selection.positions.push_back(position);
    selection.items = items;
    if (selection.full) break;
    own_bytes = joint_bytes;
    bounds = std::move(joint_bounds);
  }
  return selection;
}

void BatchQueue::Count(const Request& request, int sign) {
  items_ += sign * request.shape.items;
  bytes_ += sign * BytesOf(request);
}

}  // namespace inferry
