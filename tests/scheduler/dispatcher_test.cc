// Queueing and dispatch, in simulated time.

#include "scheduler/dispatcher.h"

#include <array>
#include <chrono>
#include <memory>
#include <optional>

#include "tests/support/status.h"

namespace inferry {
namespace {

using std::chrono::milliseconds;
using testing::ElementsAre;

TimePoint At(int ms) { return TimePoint(milliseconds(ms)); }

// Lines of bytes, of any width.
Signature Lines() {
  return {.inputs = {{"x", DType::kUint8, {1, kOpen}}}, .batched = true, .paddable_axes = {{0, 1}}};
}

std::vector<int64_t> Widths(const Batch& batch) {
  std::vector<int64_t> widths;
  widths.reserve(batch.requests.size());
  for (const auto& request : batch.requests) widths.push_back(request->shape.inputs[0][1]);
  return widths;
}

absl::Status Push(BatchQueue& queue, int ms, int64_t items = 1, int64_t width = 4) {
  static constexpr std::array<std::byte, 100> kBytes{};
  auto request =
      std::make_unique<Request>(Request{.shape = {items, {{1, width}}}, .inputs = {kBytes}});
  return queue.Push(request, At(ms));
}

BatchQueue Holding(const QueueOptions& options, const std::vector<int64_t>& widths) {
  BatchQueue queue(options, Lines());
  for (const int64_t width : widths) EXPECT_TRUE(Push(queue, 0, 1, width).ok());
  return queue;
}

TEST(BatchQueue, TheOldestLeadsAndTheMostAlikeJoinIt) {
  BatchQueue queue = Holding({.max_batch_items = 3}, {100, 10, 900, 110, 12, 95, 11, 105});
  EXPECT_THAT(Widths(queue.Pop()), ElementsAre(100, 105, 95));
  EXPECT_THAT(Widths(queue.Pop()), ElementsAre(10, 11, 12));
  EXPECT_THAT(Widths(queue.Pop()), ElementsAre(900, 110));
}

TEST(BatchQueue, AnOddSizeIsNotStarvedByAStreamOfOthers) {
  for (const PaddingMode mode : {PaddingMode::kExact, PaddingMode::kZeros, PaddingMode::kOff}) {
    BatchQueue queue = Holding({.max_batch_items = 2, .padding = mode}, {10, 5000, 10, 10, 10});
    EXPECT_THAT(Widths(queue.Pop()), ElementsAre(10, 10));
    ASSERT_TRUE(Push(queue, 1, 1, 10).ok());
    EXPECT_EQ(Widths(queue.Pop())[0], 5000);
  }
}

TEST(BatchQueue, CapsABatchByItsPaddedBytes) {
  BatchQueue exact = Holding({.max_batch_bytes = 100}, {50, 25, 25, 20, 500, 1});
  EXPECT_TRUE(exact.IsNextBatchFull());
  EXPECT_THAT(Widths(exact.Pop()), ElementsAre(50, 25, 25));
  EXPECT_THAT(Widths(exact.Pop()), ElementsAre(20, 1));
  EXPECT_THAT(Widths(exact.Pop()), ElementsAre(500));
  EXPECT_THAT(
      Widths(Holding({.max_batch_bytes = 100, .padding = PaddingMode::kZeros}, {50, 25, 25}).Pop()),
      ElementsAre(50, 25));
}

TEST(BatchQueue, ZerosDoesNotBlowUpManySmallItems) {
  BatchQueue queue = Holding({.padding = PaddingMode::kZeros}, {1, 1000, 1, 1, 1, 1});
  EXPECT_THAT(Widths(queue.Pop()), ElementsAre(1, 1, 1, 1, 1));
}

TEST(BatchQueue, SizesThatRoundAlikeAreOneShape) {
  BatchQueue queue = Holding(
      {.max_request_bytes = 64, .padding = PaddingMode::kOff, .pad_multiple = 32}, {20, 33, 32});
  EXPECT_THAT(Widths(queue.Pop()), ElementsAre(20, 32));
  EXPECT_TRUE(
      FailsWith(Push(queue, 0, 1, 65), absl::StatusCode::kResourceExhausted, "have 96 bytes"));
}

TEST(BatchQueue, WithoutPaddingGroupsOneShapeUpToTheLimitInOrder) {
  BatchQueue queue({.max_batch_items = 4, .padding = PaddingMode::kOff}, Lines());
  for (const auto& [items, width] : {std::pair(1, 4), {1, 9}, {2, 4}, {2, 4}, {1, 4}})
    ASSERT_TRUE(Push(queue, 0, items, width).ok());
  EXPECT_TRUE(queue.IsNextBatchFull());
  EXPECT_EQ(queue.Pop().items, 3);
  EXPECT_FALSE(queue.IsNextBatchFull());
  EXPECT_EQ(queue.Pop().requests[0]->shape.inputs[0][1], 9);
  EXPECT_EQ(queue.Pop().items, 3);
  EXPECT_EQ(queue.items(), 0);
}

TEST(BatchQueue, IsBoundedInItemsAndBytes) {
  BatchQueue by_items({.max_items = 2}, Lines());
  EXPECT_TRUE(Push(by_items, 0, 5).ok());
  EXPECT_TRUE(FailsWith(Push(by_items, 0), absl::StatusCode::kUnavailable, "max_queue_items"));
  BatchQueue by_bytes({.max_bytes = 199}, Lines());
  EXPECT_TRUE(Push(by_bytes, 0).ok());
  EXPECT_TRUE(FailsWith(Push(by_bytes, 0), absl::StatusCode::kUnavailable, "max_queue_mb"));
  by_bytes.Pop();
  EXPECT_TRUE(Push(by_bytes, 0).ok());
}

TEST(BatchQueue, ReturnedRequestsGoFirstAndSuspectsGoAlone) {
  BatchQueue queue({.max_items = 1}, Lines());
  ASSERT_TRUE(Push(queue, 1).ok());
  Batch lost = queue.Pop();
  ASSERT_TRUE(Push(queue, 2).ok());
  lost.requests[0]->run_alone = true;
  queue.Return(std::move(lost.requests));
  EXPECT_EQ(queue.oldest_arrival(), At(1));
  EXPECT_EQ(queue.Pop().items, 1);
}

class Dispatch : public testing::Test {
 protected:
  void Start(int devices, const QueueOptions& options) {
    dispatcher_.emplace(devices);
    for (const int model : {0, 1}) {
      dispatcher_->AddModel(model, options, Lines());
      for (int device = 0; device < devices; ++device) dispatcher_->SetLoaded(device, model);
    }
  }
  void Arrive(int count, int ms = 0, int model = 0) {
    for (int i = 0; i < count; ++i) ASSERT_TRUE(Push(dispatcher_->queue(model), ms).ok());
  }
  // The device, the model and the items of the next batch.
  std::optional<std::array<int64_t, 3>> Next(int ms = 0) {
    const auto next = dispatcher_->Next(At(ms));
    return next ? std::optional(
                      std::array<int64_t, 3>{next->device, next->batch.model, next->batch.items})
                : std::nullopt;
  }
  static std::array<int64_t, 3> Gives(int device, int model, int items) {
    return {device, model, items};
  }

  std::optional<Dispatcher> dispatcher_;
};

TEST_F(Dispatch, ABatchHoldsAllThatCameWhileTheDeviceWasBusy) {
  Start(1, {});
  Arrive(1);
  EXPECT_EQ(Next(), Gives(0, 0, 1));
  Arrive(3);
  EXPECT_EQ(Next(), std::nullopt);
  EXPECT_EQ(dispatcher_->WakeTime(), std::nullopt);
  Arrive(2);
  dispatcher_->Finish(0);
  EXPECT_EQ(Next(), Gives(0, 0, 5));
  EXPECT_FALSE(dispatcher_->IsIdle());
  dispatcher_->Finish(0);
  EXPECT_TRUE(dispatcher_->IsIdle());
}

TEST_F(Dispatch, IdleDevicesComeBeforeSecondSlots) {
  Start(2, {.max_batch_items = 2});
  Arrive(10);
  for (const int device : {0, 1, 0, 1}) EXPECT_EQ(Next(), Gives(device, 0, 2));
  EXPECT_EQ(Next(), std::nullopt);
}

TEST_F(Dispatch, IdleDevicesTakeTurns) {
  Start(2, {});
  for (const int device : {0, 1, 0}) {
    Arrive(1);
    EXPECT_EQ(Next(), Gives(device, 0, 1));
    dispatcher_->Finish(device);
  }
}

TEST_F(Dispatch, TheDelayEndsOnTimeWhenFullOrWhenHurried) {
  Start(3, {.max_batch_items = 3, .max_delay = milliseconds(5)});
  Arrive(1, 10);
  EXPECT_EQ(Next(14), std::nullopt);
  EXPECT_EQ(dispatcher_->WakeTime(), At(15));
  EXPECT_EQ(Next(15), Gives(0, 0, 1));
  Arrive(4, 20);
  EXPECT_EQ(Next(20), Gives(1, 0, 3));
  EXPECT_EQ(Next(20), std::nullopt);
  dispatcher_->Hurry();
  EXPECT_EQ(Next(20), Gives(2, 0, 1));
}

TEST_F(Dispatch, AFullBatchDoesNotWaitBehindAnotherShape) {
  Start(1, {.max_batch_items = 2, .max_delay = milliseconds(5)});
  ASSERT_TRUE(Push(dispatcher_->queue(0), 0, 1, 99).ok());
  Arrive(2);
  EXPECT_EQ(Next(), Gives(0, 0, 2));
}

TEST_F(Dispatch, AFloodDoesNotStarveALoneRequest) {
  Start(1, {.max_batch_items = 2});
  Arrive(2, 0);
  EXPECT_EQ(Next(), Gives(0, 0, 2));
  Arrive(1, 1, 1);
  Arrive(20, 2);
  EXPECT_EQ(Next(3), std::nullopt);
  dispatcher_->Finish(0);
  EXPECT_EQ(Next(4), Gives(0, 1, 1));
  EXPECT_EQ(Next(4), Gives(0, 0, 2));
}

TEST_F(Dispatch, ALostDeviceGetsNothingUntilItHasTheModelAgain) {
  Start(1, {});
  dispatcher_->Reset(0);
  Arrive(1);
  EXPECT_FALSE(dispatcher_->IsLoadedAnywhere(0));
  EXPECT_EQ(Next(), std::nullopt);
  dispatcher_->SetLoaded(0, 0);
  EXPECT_EQ(Next(), Gives(0, 0, 1));
}

}  // namespace
}  // namespace inferry
