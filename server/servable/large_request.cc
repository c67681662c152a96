#include "server/servable/large_request.h"

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "server/base/within_memory.h"

namespace inferry {
namespace {

// An answer up to this size needs no room in the queue.
constexpr int64_t kSmallAnswerBytes = 1 << 20;

class LargeRequest : public std::enable_shared_from_this<LargeRequest> {
 public:
  LargeRequest(const HostedModel& model, Request whole, PartSizes sizes, MemoryClaim answer_memory,
               SubmitPart submit, InferDone done)
      : model_(model),
        whole_(std::move(whole)),
        part_rows_(sizes.rows),
        window_(std::min(sizes.window, CeilDiv(whole_.shape.items, part_rows_))),
        submit_(std::move(submit)),
        done_(std::move(done)),
        readers_(whole_.inputs.begin(), whole_.inputs.end()),
        joined_{.memory = std::move(answer_memory)} {}

  // Fills the window, or answers.
  void Advance() {
    std::unique_lock lock(mutex_);
    while (status_.ok() && running_ < window_ && sent_rows_ < whole_.shape.items) {
      InferDone done = std::bind_front(&LargeRequest::OnAnswer, shared_from_this(), sent_rows_);
      const Request part = TakePart();
      ++running_;
      lock.unlock();
      submit_(part, std::move(done));
      lock.lock();
    }
    if (running_ > 0 || done_ == nullptr) return;
    const InferDone done = std::exchange(done_, nullptr);
    lock.unlock();
    if (!status_.ok()) return done(status_);
    for (size_t i = 0; i < outputs_.size(); ++i) joined_.outputs[i].Adopt(std::move(outputs_[i]));
    done(std::move(joined_));
  }

 private:
  Request TakePart() {
    const int64_t all = whole_.shape.items;
    const int64_t rows = std::min(part_rows_, all - sent_rows_);
    Request part = {.shape = {rows, whole_.shape.inputs},
                    .urgency = whole_.urgency,
                    .cancelled = whole_.cancelled,
                    .held_bytes = (whole_.held_bytes + answer_bytes_) / window_,
                    .is_admitted = !std::exchange(needs_room_, false) || whole_.is_admitted};
    if (sent_rows_ > 0) part.urgency.start_by = kNever;
    // Padded to a neighbour's size, a part's outputs might not fit the others'.
    part.run_alone = model_.queue.padding == PaddingMode::kZeros;
    for (size_t i = 0; i < readers_.size(); ++i) {
      ByteSpans& spans = part.inputs.emplace_back();
      const Shape shape = StackedShape(model_.signature, whole_.shape.inputs[i], rows);
      readers_[i].Take(ByteCount(model_.signature.inputs[i].dtype, shape),
                       [&](auto span) { spans.push_back(span); });
    }
    sent_rows_ += rows;
    return part;
  }

  void OnAnswer(int64_t first_row, absl::StatusOr<InferResponse> answer) {
    {
      const std::lock_guard lock(mutex_);
      --running_;
      status_.Update(answer.status());
      if (status_.ok()) status_ = WithinMemory([&] { return Join(first_row, *std::move(answer)); });
    }
    Advance();
  }

  // Devices answer in any order.
  absl::Status Join(int64_t first_row, InferResponse answer) {
    early_.emplace(first_row, std::move(answer));
    while (const auto next = early_.extract(joined_rows_)) {
      const InferResponse& part = next.mapped();
      if (joined_rows_ == 0) RETURN_IF_ERROR(StartAnswer(part));
      for (size_t i = 0; i < outputs_.size(); ++i)
        outputs_[i].append(AsChars(part.outputs[i].data[0]).data(), part.outputs[i].data[0].size());
      joined_.stats.Add(part.stats);
      joined_rows_ += part_rows_;
    }
    return absl::OkStatus();
  }

  // The first part shows how large the answer will be.
  absl::Status StartAnswer(const InferResponse& first) {
    const int64_t rows = whole_.shape.items;
    for (const InferTensor& output : first.outputs) {
      const int64_t bytes = static_cast<int64_t>(TotalSize(output.data)) / part_rows_ * rows;
      answer_bytes_ += bytes;
      if (answer_bytes_ > model_.queue.max_bytes) {
        return absl::ResourceExhaustedError(
            absl::StrCat("the answer to ", rows, " rows would pass the ", model_.queue.max_bytes,
                         " bytes that max_queue_mb allows; send fewer rows"));
      }
      RETURN_IF_ERROR(joined_.memory.Resize(answer_bytes_, "the answer"));
      joined_.outputs.push_back({output.name, output.dtype, output.shape});
      joined_.outputs.back().shape[0] = rows;
      outputs_.emplace_back().reserve(bytes);
    }
    needs_room_ = answer_bytes_ > kSmallAnswerBytes;
    return absl::OkStatus();
  }

  const HostedModel& model_;
  const Request whole_;
  const int64_t part_rows_;
  const int64_t window_;
  const SubmitPart submit_;

  std::mutex mutex_;
  InferDone done_;
  std::vector<ByteSpanReader> readers_;
  int64_t sent_rows_ = 0;
  int64_t running_ = 0;
  // Only a part that brings new memory can find the queue full, so little work is ever lost.
  bool needs_room_ = true;
  absl::Status status_;

  std::map<int64_t, InferResponse> early_;  // By first row.
  int64_t joined_rows_ = 0;
  int64_t answer_bytes_ = 0;
  InferResponse joined_;
  std::vector<std::string> outputs_;
};

}  // namespace

int64_t RowsPerPart(const HostedModel& model, const BatchShape& shape) {
  const QueueOptions& queue = model.queue;
  if (model.signature.fixed_rows > 1) return queue.max_batch_items;
  const int64_t row_bytes = WorkOf(model.signature, {1, shape.inputs});
  return std::clamp<int64_t>(queue.max_batch_bytes / row_bytes, 1, queue.max_batch_items);
}

void RunInParts(const HostedModel& model, Request whole, PartSizes sizes, MemoryClaim answer_memory,
                SubmitPart submit, InferDone done) {
  std::make_shared<LargeRequest>(model, std::move(whole), sizes, std::move(answer_memory),
                                 std::move(submit), std::move(done))
      ->Advance();
}

}  // namespace inferry
