// Loads any KServe server over gRPC, or is a server that does nothing, for servers.py.
//
//   load-client call HOST:PORT REQUEST_FILE CALLERS SECONDS PAUSE_MS   prints JSON
//   load-client serve   prints its port, and ends with its standard input

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <exception>
#include <iostream>
#include <limits>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/synchronization/mutex.h"
#include "engine/base/file.h"
#include "engine/base/status_macros.h"
#include "grpcpp/generic/async_generic_service.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/grpcpp.h"
#include "grpcpp/impl/codegen/proto_utils.h"
#include "protos/inference.pb.h"
#include "scheduler/api/clock.h"

namespace inferry {
namespace {

constexpr char kInfer[] = "/inference.GRPCInferenceService/ModelInfer";
constexpr std::chrono::seconds kPatience(60);
// In a turn, each caller gets one answer. The first pay for the connection and its windows.
constexpr int64_t kWarmUpTurns = 2;
constexpr int64_t kFewestTurns = 4;

// Has one call under way at a time.
struct Caller {
  std::unique_ptr<grpc::ClientContext> context;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
  grpc::ByteBuffer response;
  grpc::Status status;
  TimePoint sent;
};

struct Sample {
  TimePoint answered;
  double trip_ms;
  double outside_ms;  // The trip less the engine's stages, where the server reports them.
};

absl::StatusOr<Sample> Read(Caller& caller) {
  const TimePoint now = Clock::now();
  if (!caller.status.ok()) return absl::UnavailableError(caller.status.error_message());
  inference::ModelInferResponse response;
  if (!grpc::SerializationTraits<inference::ModelInferResponse>::Deserialize(&caller.response,
                                                                             &response)
           .ok())
    return absl::DataLossError("an answer is no ModelInferResponse");
  auto& parameters = *response.mutable_parameters();
  const double trip_ms = Seconds(now - caller.sent) * 1000;
  const int64_t engine_us = parameters["h2d_us"].int64_param() +
                            parameters["compute_us"].int64_param() +
                            parameters["d2h_us"].int64_param();
  return Sample{now, trip_ms, trip_ms - static_cast<double>(engine_us) / 1000};
}

// In the order of their answers. Each caller sends again once it has one, after `pause`.
absl::StatusOr<std::vector<Sample>> Load(const std::string& address, const std::string& message,
                                         int count, TimePoint end, Duration pause) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  grpc::GenericStub stub(
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
  const grpc::Slice slice(message);
  const grpc::ByteBuffer request(&slice, 1);
  grpc::CompletionQueue queue;
  const auto send = [&](Caller& caller) {
    caller.reader.reset();
    caller.context = std::make_unique<grpc::ClientContext>();
    caller.sent = Clock::now();
    caller.reader = stub.PrepareUnaryCall(caller.context.get(), kInfer, request, &queue);
    caller.reader->StartCall();
    caller.reader->Finish(&caller.response, &caller.status, &caller);
  };
  std::vector<Caller> callers(count);
  for (Caller& caller : callers) send(caller);
  std::vector<Sample> samples;
  absl::Status status;
  for (int open = count; open > 0;) {
    void* tag = nullptr;
    // A deadline on the calls would change how servers schedule them.
    if (bool ok = false; queue.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + kPatience) !=
                         grpc::CompletionQueue::GOT_EVENT) {
      for (Caller& caller : callers) caller.context->TryCancel();
      continue;
    }
    Caller& caller = *static_cast<Caller*>(tag);
    const absl::StatusOr<Sample> sample = Read(caller);
    status.Update(sample.status());
    if (status.ok() && (sample->answered < end || std::ssize(samples) < kFewestTurns * count)) {
      samples.push_back(*sample);
      std::this_thread::sleep_for(pause);
      send(caller);
    } else {
      --open;
    }
  }
  RETURN_IF_ERROR(status);
  return samples;
}

double Quantile(std::vector<Sample> samples, double quantile, double Sample::*field) {
  const auto chosen =
      samples.begin() + static_cast<int>(quantile * static_cast<double>(samples.size()));
  std::ranges::nth_element(samples, chosen, {}, field);
  return (*chosen).*field;
}

absl::Status Call(const std::string& address, const std::string& path, int callers, double seconds,
                  double pause_ms) {
  ASSIGN_OR_RETURN(const std::string message, ReadFile(path));
  ASSIGN_OR_RETURN(std::vector<Sample> samples,
                   Load(address, message, callers, Clock::now() + FromSeconds(seconds),
                        FromSeconds(pause_ms / 1000)));
  // Batches answer in bursts, so the rate is taken over whole turns.
  const int64_t turns = std::ssize(samples) / callers - kWarmUpTurns;
  const auto first = samples.end() - turns * callers;
  const double rate = static_cast<double>(turns * callers) /
                      Seconds(samples.back().answered - std::prev(first)->answered);
  samples.erase(samples.begin(), first);
  std::cout << absl::StrFormat(
      R"({"per_second": %.2f, "median_ms": %.4f, "p99_ms": %.4f, "outside_ms": %.4f, "answers": %d})",
      rate, Quantile(samples, 0.5, &Sample::trip_ms), Quantile(samples, 0.99, &Sample::trip_ms),
      Quantile(samples, 0.5, &Sample::outside_ms), samples.size());
  return absl::OkStatus();
}

// The least that gRPC allows: one thread takes one call at a time, and does not parse its message.
void AnswerWithNothing(grpc::AsyncGenericService& service, grpc::ServerCompletionQueue& queue) {
  const auto await = [&] {
    void* tag = nullptr;
    bool ok = false;
    return queue.Next(&tag, &ok) && ok;
  };
  const grpc::Slice nothing;
  while (true) {
    grpc::GenericServerContext context;
    grpc::GenericServerAsyncReaderWriter stream(&context);
    service.RequestCall(&context, &stream, &queue, &queue, &context);
    if (!await()) return;
    grpc::ByteBuffer request;
    stream.Read(&request, &context);
    await();
    stream.WriteAndFinish(grpc::ByteBuffer(&nothing, 1), {}, grpc::Status::OK, &context);
    await();
  }
}

absl::Status Serve() {
  grpc::ServerBuilder builder;
  grpc::AsyncGenericService service;
  int port = 0;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.SetMaxReceiveMessageSize(-1);
  builder.RegisterAsyncGenericService(&service);
  const std::unique_ptr<grpc::ServerCompletionQueue> queue = builder.AddCompletionQueue();
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) return absl::UnavailableError("cannot listen");
  std::cout << port << '\n' << std::flush;
  std::thread thread([&] { AnswerWithNothing(service, *queue); });
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  server->Shutdown();
  thread.join();
  queue->Shutdown();
  return absl::OkStatus();
}

absl::Status Run(const std::vector<std::string>& words) {
  if (words.size() == 1 && words[0] == "serve") return Serve();
  int callers = 0;
  double seconds = 0;
  double pause_ms = 0;
  if (words.size() == 6 && words[0] == "call" && absl::SimpleAtoi(words[3], &callers) &&
      callers > 0 && absl::SimpleAtod(words[4], &seconds) && absl::SimpleAtod(words[5], &pause_ms))
    return Call(words[1], words[2], callers, seconds, pause_ms);
  return absl::InvalidArgumentError(
      "Usage: load-client call HOST:PORT REQUEST_FILE CALLERS SECONDS PAUSE_MS | load-client "
      "serve");
}

}  // namespace
}  // namespace inferry

int main(int argc, char** argv) try {
  // Neither lock tracking nor page faults for fresh buffers should count as gRPC's own cost.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  const absl::Status status = inferry::Run({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
