#ifndef INFERRY_SCHEDULER_LOADING_COMPILER_H_
#define INFERRY_SCHEDULER_LOADING_COMPILER_H_

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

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

// Loads each model once for one device, in a short-lived worker of low priority. That fills the
// program cache, so serving workers never stall on a compiler or hold its memory, and a file that
// crashes the engine takes no serving worker with it.
//
// One model is compiled at a time, since a compiler needs much memory. Meanwhile a second thread
// tries the waiting models from the cache alone, so that those which need no compiling pass.
class Compiler {
 public:
  // Runs on one of the compiler's threads. UNAVAILABLE means that the device failed, and not the
  // model.
  using Done = std::function<void(const HostedModel&, absl::StatusOr<CompiledModel>)>;

  // Make `cancel_fd` readable before destroying it, or that waits for the current model.
  Compiler(DeviceSpec device, WorkerOptions options, int cancel_fd, Done done);
  ~Compiler();

  // `model` must live until it is done or withdrawn. Of the fields that the scheduler fills in,
  // only the id is read.
  void Add(const HostedModel& model);
  // Returns false if work on it has begun, so that `done` will be called.
  bool Withdraw(const HostedModel& model);

 private:
  // How far a try got.
  enum class Stage { kOpening, kLoading, kStuckInBuild, kLostInMetadata };

  struct Waiting {
    const HostedModel* model;
    bool has_missed_cache = false;
  };

  bool Erase(const HostedModel& model);  // Needs the lock.
  void CompileLoop();
  void CacheLoop();
  absl::StatusOr<CompiledModel> Compile(const HostedModel& model) const;
  absl::StatusOr<CompiledModel> CompilePastHungBuilds(const HostedModel& model, Stage& stage) const;
  absl::StatusOr<CompiledModel> TryCompile(const HostedModel& model, Stage& stage,
                                           bool cached_only = false) const;

  const DeviceSpec device_;
  const WorkerOptions options_;
  const int cancel_fd_;
  const Done done_;

  std::mutex mutex_;  // Guards the next four.
  std::deque<Waiting> waiting_;
  bool is_compiling_ = false;
  const HostedModel* trying_ = nullptr;  // From the cache. It keeps its place in `waiting_`.
  bool stopping_ = false;
  std::condition_variable changed_;
  std::thread compile_thread_;
  std::thread cache_thread_;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_LOADING_COMPILER_H_
