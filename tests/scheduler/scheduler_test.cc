// Supervision of workers, and what becomes of requests when they fail.

#include "scheduler/scheduler.h"

#include <atomic>
#include <chrono>
#include <future>
#include <iterator>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "scheduler/ipc/shared_memory.h"
#include "tests/scheduler/fake_devices.h"

namespace inferry {
namespace {

using Answer = std::future<absl::StatusOr<float>>;
using Code = absl::StatusCode;
using std::chrono::milliseconds;

constexpr milliseconds kBrief(250);

class Scheduling : public FakeDevices {
 protected:
  absl::StatusOr<const HostedModel*> TryLoad(const char* text = "doubler",
                                             const QueueOptions& options = {},
                                             const std::vector<std::string>& devices = {}) {
    if (scheduler_ == nullptr) Start();
    EXPECT_TRUE(WriteFile(folder_.path() / "model", text).ok());
    return scheduler_->LoadModel(
        {.name = text,
         .file = Must(SealedCopyOf(folder_.path() / "model")),
         .queue = options,
         .devices = devices,
         .observer = latest_ = std::make_shared<ModelMetrics>(metrics_, text)});
  }

  const HostedModel& Load(const char* text = "doubler", const QueueOptions& options = {},
                          const std::vector<std::string>& devices = {}) {
    const HostedModel* model = Must(TryLoad(text, options, devices));
    scheduler_->AwaitAllDevices(kForever);
    return *model;
  }

  // A second answer would make the promise throw.
  Answer Submit(const HostedModel& model, float value, CancelFlag cancelled = nullptr) {
    auto input = std::make_shared<float>(value);
    auto promise = std::make_shared<std::promise<absl::StatusOr<float>>>();
    const auto done = [input, promise](const absl::StatusOr<Response>& response) {
      if (!response.ok()) return promise->set_value(response.status());
      EXPECT_GE(response->timings.h2d_ns, 0);
      EXPECT_LT(Duration(std::max(response->timings.compute_ns, response->worker_ns)), kForever);
      promise->set_value(*reinterpret_cast<const float*>(response->outputs[0].padded_bytes.data()));
    };
    Answer answer = promise->get_future();
    const absl::Span<const std::byte> bytes(reinterpret_cast<const std::byte*>(input.get()),
                                            sizeof(float));
    scheduler_->Submit(model,
                       std::make_unique<Request>(Request{.shape = {1, {{1}}},
                                                         .inputs = {{bytes}},
                                                         .done = done,
                                                         .cancelled = std::move(cancelled)}));
    return answer;
  }

  // Sends `value` in the middle of one batch, whose other requests must succeed.
  absl::StatusOr<float> SubmitAmongOthers(float value, int size = 3) {
    const HostedModel& model =
        Load("doubler", {.max_batch_items = size, .max_delay = kForever, .always_wait = true});
    std::vector<Answer> answers(size);
    for (int i = 0; i < size; ++i)
      answers[i] = Submit(model, i == size / 2 ? value : static_cast<float>(i));
    for (int i = 0; i < size; ++i) {
      if (i == size / 2) continue;
      EXPECT_EQ(Must(answers[i].get()), 2 * i);
    }
    return answers[size / 2].get();
  }

  std::shared_ptr<ModelMetrics> latest_;
};

int64_t OpenFds() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

TEST_F(Scheduling, AHungBuildIsTriedAgainInNewWorkersButNotForEver) {
  cache_directory_ = folder_.path() / "cache";
  EXPECT_EQ(Must(Submit(Load(kHangsTwiceModel, {}, {"a"}), 2).get()), 4);
  EXPECT_TRUE(FailsWith(TryLoad(kAlwaysHangsModel, {}, {"b"}), Code::kDeadlineExceeded,
                        "the build hangs; build_limit_seconds"));
  EXPECT_EQ(Must(ReadFile(devices_[1].icd + kHungBuilds)).size(), 12);
  EXPECT_FALSE(TryLoad(kHangsWithNoWayOutModel, {}, {"b"}).ok());
  EXPECT_EQ(Must(ReadFile(devices_[1].icd + kHungBuilds)).size(), 13);
  EXPECT_EQ(Metric("worker_restarts_total"), 0);
}

TEST_F(Scheduling, WithoutACacheAHungBuildIsTriedOnceAndOtherDevicesServe) {
  EXPECT_TRUE(WriteFile(devices_[1].icd + kHungBuilds, "xx").ok());
  EXPECT_EQ(Must(Submit(Load(kHangsTwiceModel), 2).get()), 4);
  EXPECT_EQ(Must(ReadFile(devices_[0].icd + kHungBuilds)).size(), 1);
  EXPECT_EQ(Metric("model_warm"), 1);
}

TEST_F(Scheduling, EveryRequestGetsItsOwnAnswerOnceAmidCrashesAndCancellations) {
  const HostedModel& model = Load("doubler", {.max_items = 10000});
  std::atomic<int> answered = 0;
  std::vector<std::thread> clients(4);
  for (int client = 0; client < 4; ++client) {
    clients[client] = std::thread([&, client] {
      const auto value = [&](int i) {
        return i == 200 ? kCrashInput : static_cast<float>(client * 1000 + i);
      };
      std::vector<Answer> answers(500);
      for (int i = 0; i < 500; ++i) {
        const CancelFlag flag = std::make_shared<std::atomic<bool>>();
        answers[i] = Submit(model, value(i), flag);
        if (i % 7 == 0) scheduler_->Cancel(flag);
      }
      for (int i = 0; i < 500; ++i) {
        const absl::StatusOr<float> answer = answers[i].get();
        if (value(i) == kCrashInput) {
          EXPECT_TRUE(FailsWith(answer, Code::kInternal, "given up"));
        } else if (i % 7 != 0 || !absl::IsCancelled(answer.status())) {
          EXPECT_EQ(Must(answer), 2 * value(i));
          ++answered;
        }
      }
    });
  }
  for (std::thread& client : clients) client.join();
  EXPECT_EQ(latest_->statistics().Snapshot().items, answered);
}

struct Poison {
  const char* name;
  float input;
  const char* reason;
};

class Poisoning : public Scheduling, public testing::WithParamInterface<Poison> {};

TEST_P(Poisoning, TheRequestFailsAlone) {
  if (GetParam().input == kHangInput) limits_.watchdog = kBrief;
  EXPECT_TRUE(FailsWith(SubmitAmongOthers(GetParam().input), Code::kInternal, GetParam().reason));
}

INSTANTIATE_TEST_SUITE_P(
    Worker, Poisoning,
    testing::Values(Poison{"Exits", kCrashInput, "exited with status 3"},
                    Poison{"IsKilled", kKillInput, "signal 9"},
                    Poison{"Hangs", kHangInput, "s while running model doubler"},
                    Poison{"ReportsADeviceError", kDeviceErrorInput, "the device fell over"},
                    Poison{"ClaimsAWrongShape", kWrongShapeInput, "cannot have shape [5,5]"},
                    Poison{"ClaimsMoreThanItWrote", kPastTheSlotInput, "of a slot that has"},
                    Poison{"SendsGarbage", kGarbageInput, "message is damaged"},
                    Poison{"AnswersOutOfTurn", kWrongIdInput, "that it was not given"}),
    [](const auto& info) { return info.param.name; });

TEST_F(Scheduling, ALargeBatchIsHalvedToFindItsPoison) {
  EXPECT_TRUE(
      FailsWith(SubmitAmongOthers(kCrashInput, 32), Code::kInternal, "7 workers were lost"));
  EXPECT_EQ(latest_->statistics().Snapshot().batches, 5);
}

TEST_F(Scheduling, WildTimesAndStrayDescriptorsDoNoHarm) {
  const HostedModel& model = Load();
  const int64_t fds = OpenFds();
  for (const float value : {kWildTimesInput, kWildTimesInput, kStrayFdsInput, 4.0F})
    EXPECT_EQ(Must(Submit(model, value).get()), 2 * value);
  EXPECT_LT(Metric("device_cost_seconds"), Seconds(kForever));
  EXPECT_EQ(OpenFds(), fds);
}

TEST_F(Scheduling, RestartsLeakNoDescriptors) {
  const HostedModel& model = Load();
  const int64_t fds = OpenFds();
  EXPECT_FALSE(Submit(model, kCrashInput).get().ok());
  WaitUntil([&] { return Metric("model_warm") == 2; });
  EXPECT_EQ(OpenFds(), fds);
}

TEST_F(Scheduling, ABatchThatIsTooLargeRunsInPieces) {
  EXPECT_EQ(Must(SubmitAmongOthers(kFitsOnlyAloneInput)), 2 * kFitsOnlyAloneInput);
}

TEST_F(Scheduling, ASlowModelIsNotTakenForAHungOne) {
  limits_.watchdog = kBrief;
  for (const char* text : {kSlowModel, kUnsampledModel}) {
    const HostedModel& model = Load(text, {}, {"a"});
    for (int i = 0; i < 2; ++i) EXPECT_EQ(Must(Submit(model, kSlowInput).get()), 2 * kSlowInput);
  }
  EXPECT_EQ(Metric("worker_restarts_total"), 0);
}

TEST_F(Scheduling, ARequestThatIsFarSlowerThanForeseenGetsMoreTime) {
  limits_.watchdog = milliseconds(550);
  EXPECT_EQ(Must(Submit(Load(), kSlowInput).get()), 2 * kSlowInput);
}

TEST_F(Scheduling, ABrokenDeviceFailsNoRequestAndComesBackOnceMended) {
  const HostedModel& anywhere = Load();
  const HostedModel& tied = Load("doubler", {}, {"a"});
  Switch(kBroken, true, "a");
  while (Metric("worker_restarts_total", "a") < 4) {
    std::vector<Answer> answers(20);
    for (Answer& answer : answers) answer = Submit(anywhere, 4);
    for (Answer& answer : answers) ASSERT_EQ(Must(answer.get()), 8);
  }
  EXPECT_EQ(Metric("worker_restarts_total", "b"), 0);
  Switch(kBroken, false);
  EXPECT_EQ(Must(Submit(tied, 4).get()), 8);
}

TEST_F(Scheduling, AModelThatCrashesTheEngineHarmsNoOther) {
  const HostedModel& model = Load();
  EXPECT_TRUE(FailsWith(TryLoad(kCrashingModel), Code::kAborted, "exited with status 4"));
  EXPECT_EQ(Must(Submit(model, 4).get()), 8);
  EXPECT_EQ(Metric("worker_restarts_total"), 0);
}

TEST_F(Scheduling, AModelThatKillsOnlyServingWorkersIsGivenUpToo) {
  const HostedModel& model = Load();
  Switch(kFragile, true);
  EXPECT_TRUE(FailsWith(TryLoad(kFragileModel), Code::kInternal, "3 workers were lost on it"));
  EXPECT_EQ(Must(Submit(model, 4).get()), 8);
}

TEST_F(Scheduling, AModelThatComesToKillWorkersBecomesUnavailableWhileOthersServe) {
  limits_.restart_wait = {};
  const HostedModel& fragile = Load(kFragileModel, {}, {"a"});
  const HostedModel& model = Load("doubler", {}, {"a"});
  Switch(kFragile, true);
  EXPECT_TRUE(
      FailsWith(Submit(fragile, kCrashInput).get(), Code::kUnavailable, "exited with status 4"));
  EXPECT_EQ(Must(Submit(model, 4).get()), 8);
  EXPECT_FALSE(scheduler_->IsReady(fragile));
}

TEST_F(Scheduling, PoisonThatKeepsComingDoesNotKeepAnotherModelFromLoading) {
  const HostedModel& other = Load("doubler", {}, {"a"});
  const HostedModel& poisoned = Load("doubler", {.max_batch_items = 1}, {"a"});
  std::vector<Answer> poison(200);
  for (Answer& answer : poison) answer = Submit(poisoned, kCrashInput);
  WaitUntil([&] { return Metric("worker_restarts_total") > 0; });
  EXPECT_EQ(Must(Submit(other, 4).get()), 8);
  EXPECT_EQ(poison.back().wait_for(Duration()), std::future_status::timeout);
}

TEST_F(Scheduling, AWorkerIsNotBelievedAboutTheSignature) {
  Switch(kOtherTensors, true);
  EXPECT_TRUE(FailsWith(TryLoad(), Code::kInternal, "other tensors"));
}

TEST_F(Scheduling, CompilingAndLoadingHaveLimitsOfTheirOwn) {
  limits_.compile = kBrief;
  Switch(kHoldCompile, true);
  EXPECT_TRUE(FailsWith(TryLoad(), Code::kDeadlineExceeded, "compile_limit_seconds"));

  scheduler_.reset();
  limits_ = {kForever, 4 * kBrief, kForever, kForever};
  Switch(kHoldCompile, false);
  Switch(kHoldLoad, true);
  EXPECT_TRUE(FailsWith(TryLoad(), Code::kInternal, "within 1.0 s while loading model doubler"));
}

TEST_F(Scheduling, AWorkerKilledWhileReadingMetadataIsRetried) {
  Switch(kKilledInMetadata, true);
  EXPECT_EQ(Load().metadata.trouble, "");
}

TEST_F(Scheduling, AHangInReloadingIsNoticedLongBeforeTheLimit) {
  limits_.watchdog = kBrief;
  limits_.restart_wait = {};
  const HostedModel& model = Load();
  Switch(kHoldLoad, true);
  EXPECT_TRUE(FailsWith(Submit(model, kCrashInput).get(), Code::kUnavailable, "did not answer"));
}

TEST_F(Scheduling, AHangInLoadingANewModelKeepsTheOthersWaitingOnlyForTheWatchdog) {
  limits_.watchdog = kBrief;
  const HostedModel& model = Load("doubler", {}, {"a"});
  Switch(kHoldLoad, true);
  auto loading = std::async(std::launch::async, [&] { return TryLoad(kFragileModel, {}, {"a"}); });
  WaitUntilHeld(kHoldLoad, 'a');
  Answer answer = Submit(model, 4);
  WaitUntil([&] { return Metric("worker_restarts_total") >= 1; });
  Switch(kHoldLoad, false);
  EXPECT_EQ(Must(answer.get()), 8);
  EXPECT_TRUE(loading.get().ok());
}

TEST_F(Scheduling, AReloadThatNeverEndsInTheBackgroundKeepsNoOtherModelOut) {
  limits_.watchdog = kBrief;
  std::vector<const HostedModel*> models;
  for (const char* text : {"first", "second", "third"}) models.push_back(&Load(text, {}, {"a"}));
  Switch(kHoldBackground, true);
  EXPECT_FALSE(Submit(*models[0], kCrashInput).get().ok());
  WaitUntil([&] {
    return std::ranges::count_if(
               models, [&](const auto* model) { return scheduler_->IsReady(*model); }) >= 2;
  });
  Switch(kHoldBackground, false);
}

TEST_F(Scheduling, AModelIsReadyOnceOneDeviceHasIt) {
  for (const char* hold : {kHoldCompile, kHoldLoad}) {
    const double warm_before = Metric("model_warm", "a");
    Switch(hold, true, "a");
    const HostedModel& model = *Must(TryLoad(hold == kHoldLoad ? kFragileModel : "doubler"));
    EXPECT_TRUE(scheduler_->IsReady(model));
    EXPECT_EQ(Must(Submit(model, 4).get()), 8);
    EXPECT_EQ(Metric("model_warm", "a"), warm_before);
    Switch(hold, false);
    WaitUntil([&] { return Metric("model_warm", "a") == warm_before + 1; });
  }
}

TEST_F(Scheduling, ADeviceThatWasDownAtTheStartJoinsLater) {
  Switch(kUnplugged, true, "a");
  Load();
  EXPECT_EQ(Metric("model_warm"), 1);
  Switch(kUnplugged, false);
  WaitUntil([&] { return Metric("model_warm") == 2; });
}

TEST_F(Scheduling, ATiedModelStaysOnItsDevices) {
  Load("doubler", {}, {"b"});
  EXPECT_EQ(Metric("model_warm", "a"), 0);
  EXPECT_EQ(Metric("model_warm", "b"), 1);
  EXPECT_TRUE(FailsWith(TryLoad("doubler", {}, {"c"}), Code::kNotFound, "no device matches \"c\""));
}

TEST_F(Scheduling, RequestsWaitWhileStartsFailForAShortTime) {
  const HostedModel& model = Load();
  Switch(kUnplugged, true);
  Submit(model, kCrashInput);
  WaitUntil([&] { return Metric("worker_restarts_total") >= 8; });
  Answer waiting = Submit(model, 4);
  Switch(kUnplugged, false);
  EXPECT_EQ(Must(waiting.get()), 8);
}

TEST_F(Scheduling, RequestsFailWhileNoDeviceComesBackAndSucceedOnceOneDoes) {
  limits_.restart_wait = kBrief;
  const HostedModel& model = Load();
  auto ready = std::make_shared<std::atomic<bool>>();
  scheduler_->WatchReadiness(
      [ready, &scheduler = *scheduler_, &model] { *ready = scheduler.IsReady(model); });
  for (const auto& [fault, reason] :
       {std::pair<const char*, const char*>(kUnplugged, "the device is unplugged"),
        {kFull, "no memory"}}) {
    WaitUntil([&] { return *ready && Metric("model_warm") == 2; });
    Switch(fault, true);
    EXPECT_TRUE(FailsWith(Submit(model, kCrashInput).get(), Code::kUnavailable, reason));
    EXPECT_FALSE(scheduler_->IsReady(model));
    WaitUntil([&] { return !*ready; });
    Switch(fault, false);
    WaitUntil([&] { return scheduler_->IsReady(model); });
    EXPECT_EQ(Must(Submit(model, 4).get()), 8);
  }
}

TEST_F(Scheduling, UnloadingGivesBackMemoryDescriptorsAndTheBudget) {
  memory_budget_ = uint64_t{2} * kFakeModelBytes;
  const HostedModel& staying = Load();
  const int64_t fds = OpenFds();
  for (int i = 0; i < 5; ++i) {
    const HostedModel& model = Load(kFragileModel);
    EXPECT_TRUE(FailsWith(TryLoad(), Code::kResourceExhausted,
                          "needs 1.0 MiB, 2.0 MiB are in use, and the memory budget is 2.0 MiB"));
    EXPECT_EQ(Must(Submit(model, 4).get()), 8);
    scheduler_->UnloadModel(model);
    WaitUntil([&] { return Metric("device_memory_bytes") == 2 * kFakeModelBytes; });
  }
  WaitUntil([&] { return OpenFds() == fds; });
  EXPECT_EQ(Metric("model_warm"), 2);
  EXPECT_EQ(Must(Submit(staying, 4).get()), 8);
  EXPECT_EQ(Metric("worker_restarts_total"), 0);
}

TEST_F(Scheduling, ADeviceThatHadNoRoomFollowsOnceAModelHasLeft) {
  memory_budget_ = kFakeModelBytes;
  const HostedModel& old = Load(kFragileModel, {}, {"a"});
  Load();
  EXPECT_EQ(Metric("model_warm", "doubler"), 1);
  scheduler_->UnloadModel(old);
  WaitUntil([&] { return Metric("model_warm", "doubler") == 2; });
}

TEST_F(Scheduling, AModelCanBeUnloadedWhileASlowDeviceIsStillAtIt) {
  Load();
  const int64_t fds = OpenFds();
  for (const char* hold : {kHoldCompile, kHoldLoad, kHoldBackground}) {
    Switch(hold, true, "a");
    const HostedModel& model = *Must(TryLoad(kFragileModel));
    WaitUntilHeld(hold, 'a');
    auto unloading = std::async(std::launch::async, [&] { scheduler_->UnloadModel(model); });
    WaitUntil([&] { return Metric("model_warm", "b") == 1; });
    Switch(hold, false);
    unloading.get();
    WaitUntil([&] { return OpenFds() == fds; });
    EXPECT_EQ(Metric("model_warm"), 2);
    EXPECT_EQ(Metric("device_memory_bytes"), 2 * kFakeModelBytes);
  }
}

TEST_F(Scheduling, BatchesRunDuringALoadAndACrashThenIsNotHeldAgainstIt) {
  const HostedModel& model = Load("doubler", {}, {"a"});
  Switch(kHoldBackground, true);
  auto loading = std::async(std::launch::async, [&] { return TryLoad(kFragileModel, {}, {"a"}); });
  WaitUntilHeld(kHoldBackground, 'a');
  EXPECT_EQ(Must(Submit(model, 4).get()), 8);
  EXPECT_EQ(loading.wait_for(Duration()), std::future_status::timeout);
  EXPECT_TRUE(FailsWith(Submit(model, kCrashInput).get(), Code::kInternal, "given up"));
  EXPECT_EQ(Must(Submit(*Must(loading.get()), 4).get()), 8);
}

TEST_F(Scheduling, StopAnswersWhatWaitsAndRefusesTheRest) {
  const HostedModel& model = Load("doubler", {.max_delay = kForever, .always_wait = true});
  Answer waiting = Submit(model, 4);
  scheduler_->Stop(kForever);
  EXPECT_EQ(Must(waiting.get()), 8);
  EXPECT_TRUE(FailsWith(Submit(model, 4).get(), Code::kUnavailable, "shutting down"));
}

TEST_F(Scheduling, StopDoesNotWaitForAHungWorkerPastTheGrace) {
  Answer hung = Submit(Load(), kHangInput);
  scheduler_->Stop(milliseconds(50));
  EXPECT_TRUE(FailsWith(hung.get(), Code::kUnavailable, "shut down before"));
}

TEST_F(Scheduling, StopEndsACompilation) {
  Switch(kHoldCompile, true);
  Start();
  auto loading = std::async(std::launch::async, [&] { return TryLoad(); });
  WaitUntilHeld(kHoldCompile, 'a');
  scheduler_->Stop(kForever);
  EXPECT_TRUE(FailsWith(loading.get(), Code::kCancelled, "shutting down"));
}

}  // namespace
}  // namespace inferry
