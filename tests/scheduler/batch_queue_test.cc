#include "scheduler/policy/batch_queue.h"

#include <chrono>
#include <memory>
#include <vector>

#include "tests/scheduler/lines.h"
#include "tests/support/status.h"

namespace inferry {
namespace {

using testing::ElementsAre;

// Gives the reason for which it, or a request that it displaced, was refused.
absl::Status Push(BatchQueue& queue, int ms, int64_t items = 1, int64_t width = 4,
                  uint64_t priority = 0) {
  std::unique_ptr<Request> request = Line(width, {priority}, items);
  request->held_bytes = 100;
  if (absl::Status status = queue.Prepare(*request, At(ms)); !status.ok()) return status;
  std::vector<Refusal> refusals;
  queue.Push(std::move(request), refusals);
  return refusals.empty() ? absl::OkStatus() : refusals[0].reason;
}

Batch Pop(BatchQueue& queue) { return queue.Pop(queue.Select(0, {})); }

BatchQueue Holding(const QueueOptions& options, const std::vector<int64_t>& widths) {
  BatchQueue queue(options, Lines());
  for (const int64_t width : widths) EXPECT_TRUE(Push(queue, 0, 1, width).ok());
  return queue;
}

TEST(BatchQueue, TheOldestLeadsAndTheMostAlikeJoinIt) {
  BatchQueue queue = Holding({.max_batch_items = 3}, {100, 10, 900, 110, 12, 95, 11, 105});
  EXPECT_THAT(Widths(Pop(queue)), ElementsAre(100, 105, 95));
  EXPECT_THAT(Widths(Pop(queue)), ElementsAre(10, 11, 12));
  EXPECT_THAT(Widths(Pop(queue)), ElementsAre(900, 110));
}

TEST(BatchQueue, AnOddSizeIsNotStarvedByAStreamOfOthers) {
  for (const PaddingMode mode : {PaddingMode::kExact, PaddingMode::kZeros, PaddingMode::kOff}) {
    BatchQueue queue = Holding({.max_batch_items = 2, .padding = mode}, {10, 5000, 10, 10, 10});
    EXPECT_THAT(Widths(Pop(queue)), ElementsAre(10, 10));
    ASSERT_TRUE(Push(queue, 1, 1, 10).ok());
    EXPECT_EQ(Widths(Pop(queue))[0], 5000);
  }
}

TEST(BatchQueue, CapsABatchByItsPaddedBytes) {
  BatchQueue exact = Holding({.max_batch_bytes = 100}, {50, 25, 25, 20, 500, 1});
  EXPECT_TRUE(exact.Select(0, {}).full);
  EXPECT_THAT(Widths(Pop(exact)), ElementsAre(50, 25, 25));
  EXPECT_THAT(Widths(Pop(exact)), ElementsAre(20, 1));
  EXPECT_THAT(Widths(Pop(exact)), ElementsAre(500));
  BatchQueue zeros =
      Holding({.max_batch_bytes = 100, .padding = PaddingMode::kZeros}, {50, 25, 25});
  EXPECT_THAT(Widths(Pop(zeros)), ElementsAre(50, 25));
}

TEST(BatchQueue, ZerosDoesNotBlowUpManySmallItems) {
  BatchQueue queue = Holding({.padding = PaddingMode::kZeros}, {1, 1000, 1, 1, 1, 1});
  EXPECT_THAT(Widths(Pop(queue)), ElementsAre(1, 1, 1, 1, 1));
}

TEST(BatchQueue, SizesThatRoundAlikeAreOneShape) {
  BatchQueue queue = Holding(
      {.max_request_bytes = 64, .padding = PaddingMode::kOff, .pad_multiple = 32}, {20, 33, 32});
  EXPECT_THAT(Widths(Pop(queue)), ElementsAre(20, 32));
  EXPECT_TRUE(
      FailsWith(Push(queue, 0, 1, 65), absl::StatusCode::kResourceExhausted, "have 96 bytes"));
}

TEST(BatchQueue, WithoutPaddingGroupsOneShapeUpToTheLimitInOrder) {
  BatchQueue queue({.max_batch_items = 4, .padding = PaddingMode::kOff}, Lines());
  for (const auto& [items, width] : {std::pair(1, 4), {1, 9}, {2, 4}, {2, 4}, {1, 4}})
    ASSERT_TRUE(Push(queue, 0, items, width).ok());
  EXPECT_TRUE(queue.Select(0, {}).full);
  EXPECT_EQ(Pop(queue).items, 3);
  EXPECT_FALSE(queue.Select(0, {}).full);
  EXPECT_EQ(Pop(queue).requests[0]->shape.inputs[0][1], 9);
  EXPECT_EQ(Pop(queue).items, 3);
  EXPECT_EQ(queue.items(), 0);
}

TEST(BatchQueue, IsBoundedInItemsAndBytes) {
  BatchQueue by_items({.max_items = 2}, Lines());
  EXPECT_TRUE(Push(by_items, 0, 5).ok());
  EXPECT_TRUE(FailsWith(Push(by_items, 0), absl::StatusCode::kUnavailable, "max_queue_items"));
  BatchQueue by_bytes({.max_bytes = 199}, Lines());
  EXPECT_TRUE(Push(by_bytes, 0).ok());
  EXPECT_TRUE(FailsWith(Push(by_bytes, 0), absl::StatusCode::kUnavailable, "max_queue_mb"));
  Pop(by_bytes);
  EXPECT_TRUE(Push(by_bytes, 0).ok());
}

TEST(BatchQueue, ReturnedRequestsGoFirstWhateverTheLimit) {
  BatchQueue queue({.max_items = 1}, Lines());
  ASSERT_TRUE(Push(queue, 1, 1, 11).ok());
  Batch lost = Pop(queue);
  ASSERT_TRUE(Push(queue, 2, 1, 12).ok());
  lost.requests[0]->run_alone = true;
  queue.Return(std::move(lost.requests));
  EXPECT_THAT(Widths(Pop(queue)), ElementsAre(11));
  EXPECT_THAT(Widths(Pop(queue)), ElementsAre(12));
}

TEST(BatchQueue, PrioritiesGoInOrderAndApart) {
  BatchQueue queue({}, Lines());
  for (const auto& [width, priority] : {std::pair(10, 7), {11, 0}, {12, 1}, {13, 2}, {14, 1}})
    ASSERT_TRUE(Push(queue, width, 1, width, priority).ok());
  EXPECT_EQ(queue.WorkAhead(1), 12 + 14);
  EXPECT_THAT(Widths(Pop(queue)), ElementsAre(12, 14));
  EXPECT_THAT(Widths(Pop(queue)), ElementsAre(11, 13));
  EXPECT_THAT(Widths(Pop(queue)), ElementsAre(10));
}

TEST(BatchQueue, AnUrgentRequestDisplacesTheLeastUrgentAndOnlyIfThatHelps) {
  BatchQueue queue({.max_items = 3}, Lines());
  for (const auto& [width, priority] : {std::pair(10, 3), {11, 3}, {12, 1}})
    ASSERT_TRUE(Push(queue, width, 1, width, priority).ok());
  EXPECT_TRUE(FailsWith(Push(queue, 20, 3, 20, 2), absl::StatusCode::kUnavailable, "is full"));
  EXPECT_EQ(queue.items(), 3);
  EXPECT_TRUE(FailsWith(Push(queue, 21, 1, 21, 2), absl::StatusCode::kUnavailable, "more urgent"));
  for (const int width : {12, 21, 10}) EXPECT_THAT(Widths(Pop(queue)), ElementsAre(width));
}

}  // namespace
}  // namespace inferry
