// inferry-worker: the only process of a daemon that loads an OpenCL driver or parses a model.

#include <fcntl.h>
#include <malloc.h>
#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <optional>
#include <utility>

#include "protos/worker.pb.h"
#include "scheduler/ipc/channel.h"
#include "scheduler/ipc/command_reader.h"
#include "scheduler/ipc/messages.h"
#include "scheduler/worker/worker.h"

int main() {
  struct stat info = {};
  if (fstat(inferry::kWorkerChannelFd, &info) != 0 || !S_ISSOCK(info.st_mode)) {
    std::fputs("inferry-worker is started by inferryd and inferry, not by hand\n", stderr);
    return 2;
  }
  // A linker started by a driver would inherit the channel, and so hide the worker's exit.
  fcntl(inferry::kWorkerChannelFd, F_SETFD, FD_CLOEXEC);

  inferry::Channel channel{inferry::UniqueFd(inferry::kWorkerChannelFd)};
#ifdef M_ARENA_MAX
  mallopt(M_ARENA_MAX, 1);  // malloc_trim cannot shrink the arena of a thread that loaded a model.
#endif
  const auto send = [&](const inferry::worker::Reply& reply) {
    absl::Status sent = channel.Send(reply);
    if (!absl::IsOutOfRange(sent)) return sent;
    inferry::worker::Reply brief;
    brief.set_id(reply.id());
    brief.set_has_overtaken(reply.has_overtaken());
    inferry::WriteStatus(sent, brief);
    return channel.Send(brief);
  };
  // The reader's thread calls the worker, so it must end first.
  std::optional<inferry::Worker> worker;
  inferry::CommandReader reader(channel);
  worker.emplace(reader, [&](const inferry::worker::Reply& early) { send(early).IgnoreError(); });
  while (true) {
    absl::StatusOr<inferry::CommandReader::Received> next = reader.Next();
    if (!next.ok()) return 0;
    const inferry::worker::Command& command = next->command;
    const inferry::worker::Reply reply = worker->Handle(command, std::move(next->fds));
    if (command.has_open_device() && worker->can_send_ahead())
      reader.ReadAhead(std::bind_front(&inferry::Worker::SendAhead, &*worker));
    reader.MarkDone();
    const absl::Status sent = send(reply);
    if (reply.has_hung_build()) std::_Exit(1);  // Destructors would wait for the driver.
    if (!sent.ok()) return 1;
  }
}
