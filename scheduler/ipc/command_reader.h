#ifndef INFERRY_SCHEDULER_IPC_COMMAND_READER_H_
#define INFERRY_SCHEDULER_IPC_COMMAND_READER_H_

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/base/file.h"
#include "protos/worker.pb.h"
#include "scheduler/ipc/channel.h"

namespace inferry {

// Delivers a worker's commands in order. It can read ahead, to prepare one command while the
// previous one runs.
class CommandReader {
 public:
  struct Received {
    worker::Command command;
    std::vector<UniqueFd> fds;
  };

  // `channel` must outlive the reader, and have no other receiver.
  explicit CommandReader(Channel& channel) : channel_(channel) {}
  CommandReader(const CommandReader&) = delete;
  CommandReader& operator=(const CommandReader&) = delete;
  ~CommandReader();

  // Blocks until a command arrives. The caller then counts as busy until MarkDone.
  absl::StatusOr<Received> Next();
  // Takes a command that has arrived and is wanted out of its turn. Does not block.
  std::optional<worker::Command> TakeIf(absl::FunctionRef<bool(const worker::Command&)> is_wanted);
  // Call it before replying, since the reply may bring the next command at once.
  void MarkDone();

  // Starts a reader thread. It calls `prepare` on each command that arrives while the caller is
  // busy, before Next returns that command.
  void ReadAhead(std::function<void(const worker::Command&)> prepare);

 private:
  absl::StatusOr<Received> Receive();
  void Loop(const std::function<void(const worker::Command&)>& prepare);

  Channel& channel_;
  std::mutex mutex_;  // Guards waiting_ and is_awaited_.
  std::deque<absl::StatusOr<Received>> waiting_;
  bool is_awaited_ = false;
  std::condition_variable arrived_;
  std::thread thread_;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_IPC_COMMAND_READER_H_
