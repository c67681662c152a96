#ifndef INFERRY_SCHEDULER_IPC_COMMAND_READER_H_
#define INFERRY_SCHEDULER_IPC_COMMAND_READER_H_

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/base/file.h"
#include "protos/worker.pb.h"
#include "scheduler/ipc/channel.h"

namespace inferry {

// Gives a worker its commands in order. It can read ahead, so that a command is prepared while the
// one before it is carried out.
class CommandReader {
 public:
  struct Received {
    worker::Command command;
    std::vector<UniqueFd> fds;
  };

  // `channel` must outlive the reader, which alone receives from it.
  explicit CommandReader(Channel& channel) : channel_(channel) {}
  CommandReader(const CommandReader&) = delete;
  CommandReader& operator=(const CommandReader&) = delete;
  ~CommandReader();

  // Blocks until there is one. The caller counts as busy from then until it is done.
  absl::StatusOr<Received> Next();
  // Call it before replying, since the reply may bring the next command at once.
  void MarkDone();

  // From now on a thread reads. It calls `prepare` for each command that comes while the caller is
  // busy, and only then hands that command over.
  void ReadAhead(std::function<void(const worker::Command&)> prepare);

 private:
  absl::StatusOr<Received> Receive();
  void Loop(const std::function<void(const worker::Command&)>& prepare);

  Channel& channel_;
  std::mutex mutex_;  // Guards the next two.
  std::deque<absl::StatusOr<Received>> waiting_;
  bool is_awaited_ = false;
  std::condition_variable arrived_;
  std::thread thread_;
};

}  // namespace inferry

#endif  // INFERRY_SCHEDULER_IPC_COMMAND_READER_H_
