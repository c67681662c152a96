#ifndef INFERRY_SCHEDULER_LOADING_COMPILER_H_
#define INFERRY_SCHEDULER_LOADING_COMPILER_H_

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/signature.h"
#include "scheduler/devices/discovery.h"
#include "scheduler/supervisor/hosted_model.h"

namespace inferry {

struct CompiledModel {
  Signature signature;
  ExternalData external;  // The files that the worker asked for.
  LoadReport report;
  FileMetadata metadata;
};

// Loads models for one device, in turn, each once in a short-lived worker of low priority. That
// fills the program cache, so serving workers never stall on a compiler or hold its memory, and a
// file that crashes the engine takes no serving worker with it. It has a thread of its own, so a
// driver that builds slowly holds up no other device.
class Compiler {
 public:
  // Runs on the compiler's thread. UNAVAILABLE means that the device failed, and not the model.
  using Done = std::function<void(const HostedModel&, absl::StatusOr<CompiledModel>)>;

  // Make `cancel_fd` readable before destroying it, or that waits for the current model.
  Compiler(DeviceSpec device, WorkerOptions options, int cancel_fd, Done done);
  ~Compiler();

  // `model` must live until it is done or withdrawn. What the scheduler fills in, but for the id,
  // is not read.
  void Add(const HostedModel& model);
  // False unless it was still waiting.
  bool Withdraw(const HostedModel& model);

 private:
  // How far a try got.
  enum class Stage { kOpening, kLoading, kStuckInBuild, kLostInMetadata };

  void Loop();
  absl::StatusOr<CompiledModel> Compile(const HostedModel& model) const;
  absl::StatusOr<CompiledModel> CompilePastHungBuilds(const HostedModel& model, Stage& stage) const;
  absl::StatusOr<CompiledModel> TryCompile(const HostedModel& model, Stage& stage) const;

  const DeviceSpec device_;
  const WorkerOptions options_;
  const int cancel_fd_;
  const Done done_;

  std::mutex mutex_;  // Guards the next two.
  std::deque<const HostedModel*> waiting_;
  bool stopping_ = false;
  std::condition_variable changed_;
  std::thread thread_;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_LOADING_COMPILER_H_
