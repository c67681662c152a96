#ifndef INFERRY_SCHEDULER_DEVICES_WORKER_PROCESS_H_
#define INFERRY_SCHEDULER_DEVICES_WORKER_PROCESS_H_

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "protos/worker.pb.h"
#include "scheduler/api/clock.h"
#include "scheduler/ipc/channel.h"

namespace inferry {

// The path of inferry-worker: beside the running program, or else in its install folder.
std::filesystem::path DefaultWorkerProgram();

// A running inferry-worker. It is killed when this object or the thread that started it ends.
class WorkerProcess {
 public:
  static absl::StatusOr<std::unique_ptr<WorkerProcess>> Start(const std::filesystem::path& program);

  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess() { End(); }

  pid_t pid() const { return pid_; }
  // Readable when a reply has come or the process has ended.
  int fd() const { return channel_.fd(); }

  bool HasNews() const;

  absl::Status Send(worker::Command command, absl::Span<const int> fds = {});

  // Makes the oldest unanswered command fail at its next sign of progress.
  void AbandonCommand() const;

  // Returns the reply to the oldest unanswered command, or to a batch that has overtaken it. An
  // error means that the worker is unusable; a command's own failure is inside its reply.
  absl::StatusOr<worker::Reply> Receive();

  // Sends a command and waits for it to succeed. Returns ABORTED if the worker dies,
  // DEADLINE_EXCEEDED after `limit`, and CANCELLED once `cancel_fd` is readable.
  absl::StatusOr<worker::Reply> Call(worker::Command command, absl::Span<const int> fds,
                                     Duration limit, int cancel_fd = -1);

  // Kills the process if it still runs, and returns how it ended. A process stuck in the kernel, as
  // in a GPU driver, may never exit; after `patience`, a detached thread waits for it.
  const std::string& End(Duration patience = std::chrono::seconds(2));

  // Whether Receive found that a SIGKILL ended the process.
  bool was_killed() const { return was_killed_; }

  // Whether a reply said that the driver is stuck in a build.
  bool has_hung_build() const { return has_hung_build_; }

 private:
  WorkerProcess(pid_t pid, Channel channel) : pid_(pid), channel_(std::move(channel)) {}

  pid_t pid_;
  Channel channel_;
  uint64_t sent_ = 0;
  std::deque<uint64_t> unanswered_;
  std::string ending_;
  bool was_killed_ = false;
  bool has_hung_build_ = false;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_DEVICES_WORKER_PROCESS_H_
