// The scheduler with real processes, whose device is a fake.

#include "scheduler/scheduler.h"

#include <chrono>
#include <cstring>
#include <future>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "scheduler/ipc/shared_memory.h"
#include "server/metrics.h"
#include "tests/scheduler/fake_worker.h"
#include "tests/support/status.h"

namespace inferry {
namespace {

using Answer = std::future<absl::StatusOr<float>>;

constexpr std::chrono::hours kForever(1);

class Scheduling : public testing::Test {
 protected:
  Scheduling() {
    metrics_.AddModel("doubler");
    const WorkerOptions options = {.program = DefaultWorkerProgram().parent_path() / "fake-worker"};
    scheduler_ = Must(Scheduler::Create(devices_, options, metrics_));
  }

  absl::StatusOr<const HostedModel*> Load(const QueueOptions& options, const char* text = "") {
    EXPECT_TRUE(WriteFile(folder_.path() / "model", text).ok());
    return scheduler_->LoadModel({.name = "doubler",
                                  .file = Must(CopyToSealedMemory(folder_.path() / "model")),
                                  .queue = options});
  }

  // A second answer would make the promise throw.
  Answer Submit(const HostedModel& model, float value) {
    auto input = std::make_shared<float>(value);
    auto promise = std::make_shared<std::promise<absl::StatusOr<float>>>();
    const auto done = [input, promise](const absl::StatusOr<Response>& response) {
      if (!response.ok()) return promise->set_value(response.status());
      promise->set_value(*reinterpret_cast<const float*>(response->outputs[0].padded_bytes.data()));
    };
    Answer answer = promise->get_future();
    const absl::Span<const std::byte> bytes(reinterpret_cast<const std::byte*>(input.get()),
                                            sizeof(float));
    scheduler_->Submit(model, std::make_unique<Request>(
                                  Request{.shape = {1, {{1}}}, .inputs = {bytes}, .done = done}));
    return answer;
  }

  // Sends `value` in the middle of one batch, whose other requests must succeed.
  absl::StatusOr<float> SubmitAmongOthers(float value) {
    const HostedModel& model = *Must(Load({.max_batch_items = 3, .max_delay = kForever}));
    Answer first = Submit(model, 1);
    Answer middle = Submit(model, value);
    Answer last = Submit(model, 3);
    EXPECT_EQ(Must(first.get()), 2);
    EXPECT_EQ(Must(last.get()), 6);
    return middle.get();
  }

  TemporaryFolder folder_;
  std::filesystem::path unplugged_ = folder_.path() / "unplugged";
  std::vector<DeviceSpec> devices_ = {{.label = "a", .icd = unplugged_},
                                      {.label = "b", .icd = unplugged_}};
  Metrics metrics_{devices_};
  std::unique_ptr<Scheduler> scheduler_;
};

TEST_F(Scheduling, EveryRequestGetsItsOwnAnswer) {
  const HostedModel& model = *Must(Load({.max_items = 10000}));
  std::vector<std::thread> clients(4);
  for (int client = 0; client < 4; ++client) {
    clients[client] = std::thread([&, client] {
      std::vector<Answer> answers(500);
      for (int i = 0; i < 500; ++i)
        answers[i] = Submit(model, static_cast<float>(client * 1000 + i));
      for (int i = 0; i < 500; ++i) EXPECT_EQ(Must(answers[i].get()), 2 * (client * 1000 + i));
    });
  }
  for (std::thread& client : clients) client.join();
  EXPECT_EQ(metrics_.statistics("doubler").Snapshot().inference_count(), 2000);
}

TEST_F(Scheduling, ARequestThatKillsWorkersFailsAlone) {
  EXPECT_TRUE(FailsWith(SubmitAmongOthers(kCrashInput), absl::StatusCode::kInternal,
                        "exited with status 3"));
}

TEST_F(Scheduling, ADeviceErrorReplacesTheWorker) {
  EXPECT_TRUE(FailsWith(SubmitAmongOthers(kDeviceErrorInput), absl::StatusCode::kInternal,
                        "the device fell over"));
}

TEST_F(Scheduling, AWorkerIsNotBelievedAboutShapes) {
  EXPECT_TRUE(FailsWith(SubmitAmongOthers(kWrongShapeInput), absl::StatusCode::kInternal,
                        "cannot have shape [1000000]"));
}

TEST_F(Scheduling, ABatchThatIsTooLargeRunsInPieces) {
  EXPECT_EQ(Must(SubmitAmongOthers(kFitsOnlyAloneInput)), 2 * kFitsOnlyAloneInput);
}

TEST_F(Scheduling, AModelThatCrashesTheEngineHarmsNoOther) {
  const HostedModel& model = *Must(Load({}));
  EXPECT_TRUE(
      FailsWith(Load({}, kCrashingModel), absl::StatusCode::kAborted, "exited with status 4"));
  EXPECT_EQ(Must(Submit(model, 4).get()), 8);
}

TEST_F(Scheduling, RequestsFailWhileNoDeviceComesBackAndSucceedOnceOneDoes) {
  const HostedModel& model = *Must(Load({}));
  ASSERT_TRUE(WriteFile(unplugged_, "").ok());
  EXPECT_TRUE(FailsWith(Submit(model, kCrashInput).get(), absl::StatusCode::kUnavailable,
                        "the device is unplugged"));
  EXPECT_FALSE(scheduler_->IsReady(model));
  std::filesystem::remove(unplugged_);
  while (!scheduler_->IsReady(model)) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_EQ(Must(Submit(model, 4).get()), 8);
}

TEST_F(Scheduling, AModelThatFailsToReloadIsTriedAgain) {
  const HostedModel& model = *Must(Load({}));
  const std::string full = unplugged_.string() + ".full";
  ASSERT_TRUE(WriteFile(full, "").ok());
  EXPECT_TRUE(
      FailsWith(Submit(model, kCrashInput).get(), absl::StatusCode::kUnavailable, "no memory"));
  std::filesystem::remove(full);
  while (!scheduler_->IsReady(model)) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_EQ(Must(Submit(model, 4).get()), 8);
}

TEST_F(Scheduling, StopAnswersWhatWaitsAndRefusesTheRest) {
  const HostedModel& model = *Must(Load({.max_delay = kForever}));
  Answer waiting = Submit(model, 4);
  scheduler_->Stop(kForever);
  EXPECT_EQ(Must(waiting.get()), 8);
  EXPECT_TRUE(FailsWith(Submit(model, 4).get(), absl::StatusCode::kUnavailable, "shutting down"));
}

TEST_F(Scheduling, StopDoesNotWaitForAHungWorkerPastTheGrace) {
  Answer hung = Submit(*Must(Load({})), kHangInput);
  scheduler_->Stop(std::chrono::milliseconds(50));
  EXPECT_TRUE(FailsWith(hung.get(), absl::StatusCode::kUnavailable, "shut down before"));
}

}  // namespace
}  // namespace inferry
