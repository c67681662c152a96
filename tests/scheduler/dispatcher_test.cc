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

TimePoint At(int ms) { return TimePoint(milliseconds(ms)); }

absl::Status Push(BatchQueue& queue, int ms, int64_t items = 1, int64_t width = 4) {
  static constexpr std::array<std::byte, 100> kBytes{};
  auto request =
      std::make_unique<Request>(Request{.shape = {items, {{1, width}}}, .inputs = {kBytes}});
  return queue.Push(request, At(ms));
}

TEST(BatchQueue, GroupsOneShapeUpToTheLimitInOrder) {
  BatchQueue queue({.max_batch_items = 4});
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
  BatchQueue by_items({.max_items = 2});
  EXPECT_TRUE(Push(by_items, 0, 5).ok());
  EXPECT_TRUE(FailsWith(Push(by_items, 0), absl::StatusCode::kUnavailable, "max_queue_items"));
  BatchQueue by_bytes({.max_bytes = 199});
  EXPECT_TRUE(Push(by_bytes, 0).ok());
  EXPECT_TRUE(FailsWith(Push(by_bytes, 0), absl::StatusCode::kUnavailable, "max_queue_mb"));
  by_bytes.Pop();
  EXPECT_TRUE(Push(by_bytes, 0).ok());
}

TEST(BatchQueue, ReturnedRequestsGoFirstAndSuspectsGoAlone) {
  BatchQueue queue({.max_items = 1});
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
      dispatcher_->AddModel(model, options);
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
