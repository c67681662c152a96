// The transport-free service, on fake devices.

#include "server/service/inference_service.h"

#include <atomic>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/numbers.h"
#include "engine/tensor/string_elements.h"
#include "google/protobuf/text_format.h"
#include "server/config/config.h"
#include "server/kserve/calls.h"
#include "server/servable/host_stage.h"
#include "tests/scheduler/fake_devices.h"

namespace inferry {
namespace {

using Code = absl::StatusCode;

class Service : public FakeDevices {
 protected:
  struct Exchange {
    inference::ModelInferRequest request;
    inference::ModelInferResponse response;
    kserve::Call call{.cancelled = std::make_shared<std::atomic<bool>>()};
    std::promise<absl::Status> promise;
    std::future<absl::Status> status = promise.get_future();
  };

  Service() {
    EXPECT_TRUE(WriteFile(folder_.path() / "model", "doubler").ok());
    Start();
    const std::string text =
        "model { path: 'model' name: 'one' max_batch_size: 1 max_queue_mb: 1 devices: 'a' } model "
        "{ path: 'model' name: 'both' }";
    models_ = std::make_unique<ModelRepository>(Must(ParseConfig(text, folder_.path() / "config")),
                                                *scheduler_, metrics_);
    service_ = std::make_unique<InferenceService>(*models_, *scheduler_, metrics_);
  }
  ~Service() override {
    scheduler_->Stop({});
    models_->Stop();
  }

  template <typename Begin>
  static absl::Status Await(Begin begin) {
    const auto promise = std::make_shared<std::promise<absl::Status>>();
    std::future<absl::Status> future = promise->get_future();
    begin([promise](const absl::Status& status) { promise->set_value(status); });
    return future.get();
  }

  absl::Status LoadAll() {
    return Await([&](const auto& done) { models_->Start(done, nullptr); });
  }

  // `more` is the text of further fields.
  std::shared_ptr<Exchange> Send(const std::string& model, float value,
                                 const std::string& more = "", TimePoint deadline = kNever) {
    auto exchange = std::make_shared<Exchange>();
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(
        "inputs { name: 'x' datatype: 'FP32' shape: 1 } " + more, &exchange->request));
    exchange->request.set_model_name(model);
    exchange->request.add_raw_input_contents(&value, sizeof(value));
    exchange->call.deadline = deadline;
    kserve::Infer(*service_, exchange->request, exchange->call, exchange->response,
                  [this, exchange, value](const absl::Status& status) {
                    {
                      const std::lock_guard lock(mutex_);
                      if (status.ok()) answered_.push_back(value);
                    }
                    exchange->promise.set_value(status);
                  });
    return exchange;
  }

  static std::string Parameter(const std::string& key, const std::string& value) {
    return "parameters { key: '" + key + "' value { " + value + " } }";
  }

  // Keeps the one device of model "one" busy, with both its slots filled or past filling.
  void Occupy() {
    ASSERT_TRUE(LoadAll().ok());
    Switch(kHoldBatch, true);
    Send("one", 0);
    WaitUntilHeld(kHoldBatch, 'a');
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }

  std::mutex mutex_;
  std::vector<float> answered_;
  std::unique_ptr<ModelRepository> models_;
  std::unique_ptr<InferenceService> service_;
};

TEST_F(Service, AnswersFromManyThreadsWhileModelsLoadAndAreDescribed) {
  std::vector<std::thread> clients(4);
  for (std::thread& client : clients) {
    client = std::thread([&] {
      WaitUntil([&] { return service_->CheckModelReady("both", "").ok(); });
      for (int i = 0; i < 200; ++i) {
        const auto exchange = Send(service_->IsReady() ? "one" : "both", static_cast<float>(i));
        inference::ModelStatisticsResponse statistics;
        EXPECT_TRUE(kserve::ModelStatistics(*service_, {}, statistics).ok());
        ASSERT_TRUE(exchange->status.get().ok());
        EXPECT_EQ(*reinterpret_cast<const float*>(exchange->response.raw_output_contents(0).data()),
                  2 * i);
      }
    });
  }
  EXPECT_TRUE(LoadAll().ok());
  for (std::thread& client : clients) client.join();
  EXPECT_EQ(Metric("requests_total", "OK"), 800);
}

TEST_F(Service, ReloadsFailNoRequestFromAnyThread) {
  ASSERT_TRUE(LoadAll().ok());
  std::atomic<bool> is_over = false;
  std::vector<std::thread> clients(3);
  for (std::thread& client : clients) {
    client = std::thread([&] {
      while (!is_over) {
        EXPECT_EQ(Send("both", 1)->status.get(), absl::OkStatus());
        EXPECT_EQ(models_->Index().size(), 2);
        EXPECT_FALSE(metrics_.registry()->Collect().empty());
      }
    });
  }
  for (int i = 1; i <= 20; ++i) {
    EXPECT_TRUE(WriteFile(folder_.path() / "model", std::string(i, 'm')).ok());
    EXPECT_TRUE(Await([&](const auto& done) { models_->Load("both", std::nullopt, done); }).ok());
  }
  is_over = true;
  for (std::thread& client : clients) client.join();
  WaitUntil([&] { return Metric("model_info") == 2; });
}

TEST_F(Service, AnUnloadWaitsForTheRequestsThatWereAccepted) {
  Occupy();
  const auto waiting = Send("one", 1);
  auto unloading = std::async(std::launch::async, [&] {
    return Await([&](const auto& done) { models_->Unload("one", done); });
  });
  WaitUntil([&] { return !service_->CheckModelReady("one", "").ok(); });
  EXPECT_TRUE(FailsWith(Send("one", 2)->status.get(), Code::kUnavailable, "being unloaded"));
  Switch(kHoldBatch, false);
  EXPECT_TRUE(waiting->status.get().ok());
  EXPECT_TRUE(unloading.get().ok());
}

TEST_F(Service, PriorityComesAsEitherKindOfInteger) {
  Occupy();
  const auto last = Send("one", 9, Parameter("priority", "uint64_param: 18446744073709551615"));
  Send("one", 3, Parameter("priority", "int64_param: 3"));
  Send("one", 2);
  Send("one", 1, Parameter("priority", "uint64_param: 1"));
  Switch(kHoldBatch, false);
  EXPECT_TRUE(last->status.get().ok());
  EXPECT_THAT(answered_, testing::ElementsAre(0, 1, 2, 3, 9));
}

TEST_F(Service, BadParametersAreNamed) {
  ASSERT_TRUE(LoadAll().ok());
  for (const std::string key : {"priority", "timeout"}) {
    EXPECT_TRUE(IsInvalid(Send("one", 1, Parameter(key, "int64_param: -1"))->status.get(),
                          key + "\" is -1"));
    EXPECT_TRUE(IsInvalid(Send("one", 1, Parameter(key, "string_param: '1'"))->status.get(),
                          "int64_param"));
    for (const char* value : {"int64_param: 0", "uint64_param: 18446744073709551615"})
      EXPECT_TRUE(Send("one", 1, Parameter(key, value))->status.get().ok());
  }
}

TEST_F(Service, WhatIsNoLongerWantedIsNotComputed) {
  Occupy();
  const auto cancelled = Send("one", 1);
  const auto late = Send("one", 2, "", Clock::now() + std::chrono::milliseconds(200));
  const auto timed_out = Send("one", 3, Parameter("timeout", "int64_param: 200000"));
  const auto patient = Send("one", 4);
  service_->Cancel(cancelled->call.cancelled);
  EXPECT_TRUE(FailsWith(cancelled->status.get(), Code::kCancelled, "cancelled"));
  EXPECT_TRUE(FailsWith(late->status.get(), Code::kDeadlineExceeded, "cannot meet its deadline"));
  EXPECT_TRUE(FailsWith(timed_out->status.get(), Code::kUnavailable, "within its timeout"));
  EXPECT_EQ(Metric("queue_items"), 1);
  Switch(kHoldBatch, false);
  EXPECT_TRUE(patient->status.get().ok());
  service_->Cancel(patient->call.cancelled);
  EXPECT_EQ(Must(models_->table().Find("one", ""))->metrics->statistics().Snapshot().items, 2);
}

TEST_F(Service, TheQueueCountsAllThatARequestHolds) {
  Occupy();
  const std::string id = "id: '" + std::string(600000, 'x') + "'";
  Send("one", 1, id);
  EXPECT_TRUE(FailsWith(Send("one", 2, id)->status.get(), Code::kUnavailable, "max_queue_mb"));
}

// Reads a number from text, and writes the model's result as text.
class TextStage final : public HostStage {
 public:
  const ServableSignature& signature() const override { return signature_; }

  absl::StatusOr<Preprocessed> Preprocess(const InferRequest& request) const override {
    Tensor input(DType::kFloat32, {1});
    std::string storage;
    if (!absl::SimpleAtof(
            Contiguous(request.inputs[0].OnlyElement().value_or(ByteSpans()), storage),
            input.mutable_values<float>().data()))
      return absl::InvalidArgumentError("that is no number");
    return Preprocessed{
        {InferTensor::Of("x", input)}, [](InferResponse& response) {
          const float result = response.Tensors()[0].values<float>()[0];
          response.outputs.push_back(InferTensor::OfString("text", absl::StrCat(result)));
          return absl::OkStatus();
        }};
  }

 private:
  ServableSignature signature_ = {.takes_bytes = true, .added_outputs = {"text"}};
};

TEST_F(Service, AHostStageRunsAroundTheModelUnlessItsRequestIsUnwanted) {
  ASSERT_TRUE(LoadAll().ok());
  const auto model = Must(models_->table().Find("one", ""));
  const Pipeline pipeline(std::make_unique<TextStage>(), *model->device, models_->host_pool());
  std::string answer;
  const auto ask = [&](const char* text, InferRequest request = {}) {
    request.inputs = {InferTensor::OfString("text", text)};
    return Await([&](const auto& done) {
      pipeline.Infer(request, [&answer, done](absl::StatusOr<InferResponse> response) {
        if (response.ok()) answer = response->outputs.back().TakeData();
        done(response.status());
      });
    });
  };
  EXPECT_TRUE(ask("21").ok());
  EXPECT_EQ(answer, std::string("\2\0\0\00042", 6));
  EXPECT_TRUE(IsInvalid(ask("dog"), "no number"));
  EXPECT_TRUE(FailsWith(ask("1", {.cancelled = std::make_shared<std::atomic<bool>>(true)}),
                        Code::kCancelled, "cancelled"));
  EXPECT_TRUE(FailsWith(ask("1", {.urgency = {.deadline = Clock::now()}}), Code::kDeadlineExceeded,
                        "deadline passed"));
}

TEST_F(Service, ACancelledStartReadsNoFurtherModel) {
  scheduler_->Stop({});
  EXPECT_TRUE(absl::IsCancelled(LoadAll()));
  EXPECT_EQ(models_->table().RowOf("both").unserved.at(0).version, "1");
  EXPECT_EQ(models_->table().RowOf("one").unserved.at(0).version, "");
}

TEST_F(Service, OneModelUnloadsWhileAnotherCompiles) {
  ASSERT_TRUE(LoadAll().ok());
  Switch(kHoldCompile, true);
  EXPECT_TRUE(WriteFile(folder_.path() / "model", "changed").ok());
  auto loading = std::async(std::launch::async, [&] {
    return Await([&](const auto& done) { models_->Load("both", std::nullopt, done); });
  });
  WaitUntilHeld(kHoldCompile, 'a');
  EXPECT_TRUE(Await([&](const auto& done) { models_->Unload("one", done); }).ok());
  EXPECT_EQ(models_->table().RowOf("one").unserved.at(0).state, ModelState::kUnloaded);
  EXPECT_EQ(models_->table().RowOf("both").unserved.at(0).state, ModelState::kLoading);
  Switch(kHoldCompile, false);
  EXPECT_TRUE(loading.get().ok());
}

}  // namespace
}  // namespace inferry
