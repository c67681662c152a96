// Single decisions of the dispatcher, in simulated time.

#include "scheduler/policy/dispatcher.h"

#include <array>
#include <chrono>
#include <deque>
#include <memory>
#include <optional>

#include "tests/scheduler/lines.h"
#include "tests/support/status.h"

namespace inferry {
namespace {

using std::chrono::milliseconds;
using testing::ElementsAre;
using Code = absl::StatusCode;

constexpr int64_t kWidth = 100;

class Dispatch : public testing::Test {
 protected:
  // Two models, on devices that take so many milliseconds for a lone request.
  void Start(const std::vector<double>& lone_ms, const QueueOptions& options = {}) {
    dispatcher_ = std::make_unique<Dispatcher>(lone_ms.size());
    running_.resize(lone_ms.size());
    for (const int model : {0, 1}) {
      dispatcher_->AddModel(model, options, Lines());
      for (int device = 0; device < std::ssize(lone_ms); ++device)
        Load(device, lone_ms[device], 0, model);
    }
  }
  void Load(int device, double lone_ms, double ms, int model = 0) {
    dispatcher_->SetLoaded(device, model, {1, {{1, kWidth}}}, FromSeconds(lone_ms / 1000), At(ms));
  }
  void Arrive(int count, double ms = 0, const Urgency& urgency = {}, int model = 0) {
    for (int i = 0; i < count; ++i) dispatcher_->Submit(model, Line(kWidth, urgency), At(ms));
  }
  // The device, the model and the items of the next batch.
  std::optional<std::array<int64_t, 3>> Next(double ms = 0) {
    std::optional<Dispatcher::Assignment> next = dispatcher_->Next(At(ms));
    if (!next) return std::nullopt;
    const Batch& batch = running_[next->device].emplace_back(std::move(next->batch));
    return Gives(next->device, batch.model, batch.items);
  }
  static std::array<int64_t, 3> Gives(int device, int model, int64_t items) {
    return {device, model, items};
  }
  void End(int device, double ms) {
    dispatcher_->EndBatch(device, running_[device].front(), Duration(), At(ms));
    running_[device].pop_front();
  }
  // The worker crashes in its batch, and is back at once.
  void Crash(int device, double ms) {
    for (const auto& request : running_[device].front().requests)
      request->fault_history.devices.push_back(device);
    dispatcher_->Lose(device, true, At(ms));
    dispatcher_->Return(std::move(running_[device].front()));
    running_[device].clear();
    Load(device, 10, ms);
  }
  absl::Status Refused() {
    const std::vector<Refusal> refusals = dispatcher_->TakeRefusals();
    EXPECT_LE(refusals.size(), 1);
    return refusals.empty() ? absl::OkStatus() : refusals[0].reason;
  }

  std::unique_ptr<Dispatcher> dispatcher_;
  std::vector<std::deque<Batch>> running_;
};

TEST_F(Dispatch, ABatchHoldsAllThatCameWhileTheDeviceWasBusy) {
  Start({10});
  Arrive(1);
  EXPECT_EQ(Next(), Gives(0, 0, 1));
  Arrive(3, 9);
  EXPECT_EQ(Next(9), std::nullopt);
  Arrive(2, 10);
  End(0, 10);
  EXPECT_EQ(Next(10), Gives(0, 0, 5));
  EXPECT_EQ(Next(10), std::nullopt);
  EXPECT_FALSE(dispatcher_->IsIdle());
  End(0, 52);
  EXPECT_TRUE(dispatcher_->IsIdle());
  EXPECT_EQ(Next(1e6), std::nullopt);
  EXPECT_EQ(dispatcher_->wake_time(), kNever);
}

TEST_F(Dispatch, EqualDevicesShareWhatWaits) {
  Start({10, 10});
  Arrive(6);
  EXPECT_EQ(Next(), Gives(0, 0, 3));
  EXPECT_EQ(Next(), Gives(1, 0, 3));
}

TEST_F(Dispatch, AFullBatchIsCopiedInJustBeforeTheDeviceIsFree) {
  Start({100}, {.max_batch_items = 1});
  Arrive(3);
  EXPECT_EQ(Next(), Gives(0, 0, 1));
  EXPECT_EQ(Next(), std::nullopt);
  EXPECT_NEAR(Seconds(dispatcher_->wake_time() - At(75)), 0, 1e-6);
  EXPECT_EQ(Next(76), Gives(0, 0, 1));
  EXPECT_EQ(Next(99), std::nullopt);
}

TEST_F(Dispatch, ARequestWaitsForAFastDeviceUntilThatIsOverdue) {
  Start({200, 10});
  Arrive(1);
  EXPECT_EQ(Next(), Gives(1, 0, 1));
  Arrive(1, 1);
  double ms = 1;
  std::optional<std::array<int64_t, 3>> next;
  while (!(next = Next(ms)) && ms < 1000) ms = Seconds(dispatcher_->wake_time() - kStart) * 1000;
  EXPECT_EQ(next, Gives(0, 0, 1));
  EXPECT_GT(ms, 190);
  EXPECT_LT(ms, 400);
}

TEST_F(Dispatch, ADeviceThatIsLoadingIsBusy) {
  Start({10, 30});
  dispatcher_->BeginLoad(0, milliseconds(500), At(0));
  Arrive(1);
  EXPECT_EQ(Next(), Gives(1, 0, 1));
}

TEST_F(Dispatch, AnUnconditionalDelayEndsOnTimeWhenFullOrWhenHurried) {
  Start({10, 10, 10}, {.max_batch_items = 3, .max_delay = milliseconds(5), .always_wait = true});
  Arrive(1, 1);
  EXPECT_EQ(Next(5), std::nullopt);
  EXPECT_EQ(dispatcher_->wake_time(), At(6));
  EXPECT_EQ(Next(6), Gives(0, 0, 1));
  Arrive(4, 7);
  EXPECT_EQ(Next(7), Gives(1, 0, 3));
  EXPECT_EQ(Next(7), std::nullopt);
  dispatcher_->Hurry();
  EXPECT_EQ(Next(7), Gives(2, 0, 1));
}

TEST_F(Dispatch, ADelayGivesWayToADeadlineAndATimeout) {
  for (const Urgency urgency : {Urgency{.deadline = At(100)}, Urgency{.start_by = At(85)}}) {
    for (const bool is_behind_another : {false, true}) {
      Start({10}, {.max_delay = milliseconds(5000), .always_wait = true});
      if (is_behind_another) Arrive(1, 0, {.priority = 1});
      Arrive(1, 0, urgency);
      EXPECT_EQ(Next(20), std::nullopt);
      EXPECT_LT(dispatcher_->wake_time(), At(50));
      EXPECT_EQ(Next(50), Gives(0, 0, 1));
    }
  }
}

TEST_F(Dispatch, AnothersRefusalSendsNoLoneRequestToASlowDevice) {
  Start({10, 200});
  Arrive(1);
  EXPECT_EQ(Next(), Gives(0, 0, 1));
  Arrive(1, 1);
  Arrive(5, 1, {.deadline = At(13)});
  EXPECT_EQ(dispatcher_->TakeRefusals().size(), 5);
  EXPECT_EQ(Next(1), std::nullopt);
}

TEST_F(Dispatch, RequestsWaitForTheOnlyDeviceThatIsFastEnoughToComeBack) {
  Start({10, 200});
  Arrive(1, 0, {.deadline = At(140)});
  EXPECT_EQ(Next(), Gives(0, 0, 1));
  Crash(0, 5);
  EXPECT_EQ(Next(5), Gives(0, 0, 1));
  dispatcher_->Lose(0, false, At(20));
  Arrive(1, 21, {.deadline = At(160)});
  EXPECT_EQ(Next(30), std::nullopt);
  Load(0, 10, 100);
  EXPECT_EQ(Next(100), Gives(0, 0, 1));
  EXPECT_TRUE(Refused().ok());
}

TEST_F(Dispatch, AFullBatchDoesNotWaitBehindAnotherShape) {
  Start({10}, {.max_batch_items = 2,
               .max_delay = milliseconds(5),
               .always_wait = true,
               .padding = PaddingMode::kOff});
  dispatcher_->Submit(0, Line(99), At(0));
  Arrive(2);
  EXPECT_EQ(Next(), Gives(0, 0, 2));
}

TEST_F(Dispatch, ATightRequestPressesForLargeBatchesOnlyUntilTheNextArrives) {
  for (const bool is_last : {true, false}) {
    Start({10, 10});
    Arrive(is_last ? 7 : 6);
    Arrive(1, 0, {.deadline = At(70)});
    Arrive(is_last ? 0 : 1);
    EXPECT_EQ(Next(), Gives(0, 0, is_last ? 7 : 4));
  }
}

TEST_F(Dispatch, ADeadlineKeepsABatchSmall) {
  Start({10});
  Arrive(1, 0, {.deadline = At(40)});
  Arrive(7);
  EXPECT_EQ(Next(), Gives(0, 0, 3));
}

TEST_F(Dispatch, WhatCannotBeOnTimeIsRefusedOnArrival) {
  Start({10});
  Arrive(1, 0, {.deadline = At(5)});
  EXPECT_TRUE(FailsWith(Refused(), Code::kDeadlineExceeded,
                        "5.0 ms after its arrival: it takes about 10.0"));
  Arrive(20);
  Arrive(1, 0, {.deadline = At(100)});
  EXPECT_TRUE(FailsWith(Refused(), Code::kDeadlineExceeded, "20 items wait"));
  Arrive(1, 0, {.start_by = At(100)});
  EXPECT_TRUE(FailsWith(Refused(), Code::kUnavailable, "within its timeout"));
  Arrive(1, 0, {.priority = 1, .deadline = At(100)});
  Arrive(1, 0, {.deadline = At(1000)});
  EXPECT_TRUE(Refused().ok());
}

TEST_F(Dispatch, ASmallRequestIsNotRefusedForTheSizeOfThoseAhead) {
  Start({10});
  // Tiny batches show that most of a batch's cost is fixed.
  for (int i = 0; i < 50; ++i) {
    dispatcher_->Submit(0, Line(i % 2 == 0 ? 1 : 1000 * kWidth), At(20 * i));
    ASSERT_TRUE(Next(20 * i));
    dispatcher_->EndBatch(0, running_[0].front(), milliseconds(i % 2 == 0 ? 1 : 15),
                          At(20 * i + 15));
    running_[0].pop_front();
  }
  for (int i = 0; i < 4; ++i) dispatcher_->Submit(0, Line(1000 * kWidth), At(1000));
  dispatcher_->Submit(0, Line(1, {.deadline = At(6000)}), At(1000));
  EXPECT_TRUE(Refused().ok());
}

TEST_F(Dispatch, WhatFallsBehindIsRefusedBeforeItsDeadline) {
  Start({10});
  Arrive(1);
  EXPECT_EQ(Next(), Gives(0, 0, 1));
  Arrive(1, 0, {.deadline = At(100)});
  EXPECT_EQ(Next(50), std::nullopt);
  EXPECT_LT(dispatcher_->wake_time(), At(93));
  EXPECT_TRUE(Refused().ok());
  EXPECT_EQ(Next(93), std::nullopt);
  EXPECT_TRUE(FailsWith(Refused(), Code::kDeadlineExceeded, "waited 93.0 ms"));
}

TEST_F(Dispatch, ACancelledRequestLeavesTheQueueAndIsNotRunAgain) {
  Start({10});
  const CancelFlag flag = std::make_shared<std::atomic<bool>>();
  for (const int ms : {0, 1}) {
    std::unique_ptr<Request> request = Line(kWidth);
    request->cancelled = flag;
    dispatcher_->Submit(0, std::move(request), At(ms));
    EXPECT_EQ(Next(ms).has_value(), ms == 0);
  }
  *flag = true;
  dispatcher_->NoteCancellation();
  EXPECT_EQ(Next(2), std::nullopt);
  EXPECT_TRUE(FailsWith(Refused(), Code::kCancelled, "cancelled"));
  Crash(0, 3);
  EXPECT_EQ(Next(3), std::nullopt);
  EXPECT_TRUE(FailsWith(Refused(), Code::kCancelled, "cancelled"));
}

TEST_F(Dispatch, ARequestThatWasCancelledOnItsWayToTheQueueIsNotRun) {
  Start({10});
  dispatcher_->NoteCancellation();
  EXPECT_EQ(Next(1), std::nullopt);
  std::unique_ptr<Request> request = Line(kWidth);
  request->cancelled = std::make_shared<std::atomic<bool>>(true);
  dispatcher_->Submit(0, std::move(request), At(2));
  EXPECT_EQ(Next(2), std::nullopt);
  EXPECT_TRUE(FailsWith(Refused(), Code::kCancelled, "cancelled"));
}

TEST_F(Dispatch, ATimeoutDoesNotFailARequestThatRunsAgain) {
  Start({10});
  Arrive(1, 0, {.start_by = At(1)});
  EXPECT_EQ(Next(), Gives(0, 0, 1));
  Crash(0, 500);
  EXPECT_EQ(Next(500), Gives(0, 0, 1));
}

TEST_F(Dispatch, RefusalsOnAStaleEstimateLeadToAProbe) {
  Start({500});
  Arrive(1, 6000, {.deadline = At(6100)});
  EXPECT_FALSE(Refused().ok());
  ASSERT_EQ(Next(6000), Gives(0, 0, 1));
  EXPECT_TRUE(running_[0][0].is_probe);
  EXPECT_TRUE(dispatcher_->IsIdle());
  End(0, 6010);
  Arrive(1, 6010, {.deadline = At(6110)});
  EXPECT_TRUE(Refused().ok());
}

TEST_F(Dispatch, AFloodDoesNotStarveALoneRequest) {
  Start({10}, {.max_batch_items = 2});
  Arrive(20);
  EXPECT_EQ(Next(), Gives(0, 0, 2));
  Arrive(1, 1, {}, 1);
  EXPECT_EQ(Next(17), std::nullopt);
  End(0, 18);
  EXPECT_EQ(Next(18), Gives(0, 1, 1));
  EXPECT_EQ(Next(26), Gives(0, 0, 2));
}

TEST_F(Dispatch, OverloadPassesOverNoRequestThatHasTime) {
  for (const int oddity : {0, 1, 2, 3}) {
    Start({10}, {.max_items = 16, .max_batch_bytes = 8 * kWidth});
    std::unique_ptr<Request> odd = Line(oddity == 0 ? 9 * kWidth : kWidth);
    odd->run_alone = oddity == 1;
    odd->fault_history.group = oddity == 2 ? 1 : 0;
    dispatcher_->Submit(0, std::move(odd), At(0));
    for (int i = 0; i < 30; ++i)
      dispatcher_->Submit(0, Line(kWidth, {}, oddity == 3 ? 8 : 1), At(0));
    EXPECT_EQ(Next(), Gives(0, 0, 1)) << oddity;
  }
}

TEST_F(Dispatch, ALostDeviceGetsNothingUntilItHasTheModelAgain) {
  Start({10});
  dispatcher_->Lose(0, true, At(0));
  Arrive(1, 0, {.deadline = At(1000)});
  EXPECT_FALSE(dispatcher_->IsLoadedAnywhere(0));
  EXPECT_EQ(Next(), std::nullopt);
  Load(0, 10, 300);
  EXPECT_EQ(Next(300), Gives(0, 0, 1));
}

TEST_F(Dispatch, ADeviceThatKeepsFailingRestsLongerEachTimeAndComesBack) {
  Start({10, 50});
  double ms = 0;
  for (const double rest_ms : {0, 0, 1000, 2000, 4000}) {
    Arrive(1, ms);
    ASSERT_EQ(Next(ms), Gives(0, 0, 1));
    Crash(0, ms);
    ASSERT_EQ(Next(ms), Gives(1, 0, 1));  // Not where it was lost.
    End(1, ms + 50);
    if (rest_ms > 0) {
      Arrive(1, ms + rest_ms - 50);
      ASSERT_EQ(Next(ms + rest_ms - 50), Gives(1, 0, 1));
      End(1, ms + rest_ms);
    }
    ms += std::max(rest_ms, 50.0);
  }
}

TEST_F(Dispatch, TheOnlyDeviceDoesNotRest) {
  Start({10});
  Arrive(1);
  for (int crash = 0; crash < 6; ++crash) {
    ASSERT_EQ(Next(), Gives(0, 0, 1));
    Crash(0, 0);
  }
}

TEST_F(Dispatch, ADeviceDoesNotRestForARequestsFault) {
  Start({10, 50});
  for (int crash = 0; crash < 3; ++crash) dispatcher_->Lose(0, true, At(0));
  Load(0, 10, 0);
  dispatcher_->ForgiveFault(0);
  Arrive(1);
  EXPECT_EQ(Next(), Gives(0, 0, 1));
}

TEST_F(Dispatch, ASlowDeviceIsAllowedAsMuchLonger) {
  Start({60000});
  Arrive(8);
  const std::optional<Dispatcher::Assignment> next = dispatcher_->Next(At(0));
  ASSERT_TRUE(next.has_value());
  EXPECT_GE(next->at_most, std::chrono::minutes(8));
  EXPECT_THAT(Widths(next->batch), ElementsAre(100, 100, 100, 100, 100, 100, 100, 100));
}

}  // namespace
}  // namespace inferry
