// inferry-worker: the only process of a daemon that loads an OpenCL driver or parses a model.

#include <fcntl.h>
#include <malloc.h>
#include <sys/stat.h>

#include <cstdio>
#include <utility>
#include <vector>

#include "protos/worker.pb.h"
#include "scheduler/ipc/channel.h"
#include "scheduler/ipc/messages.h"
#include "scheduler/worker/worker.h"

int main() {
  struct stat info = {};
  if (fstat(inferry::kWorkerChannelFd, &info) != 0 || !S_ISSOCK(info.st_mode)) {
    std::fputs("inferry-worker is started by inferryd and inferry, not by hand\n", stderr);
    return 2;
  }
  // A linker that a driver runs would keep the channel open, and so hide the worker's end.
  fcntl(inferry::kWorkerChannelFd, F_SETFD, FD_CLOEXEC);

  inferry::Channel channel{inferry::UniqueFd(inferry::kWorkerChannelFd)};
#ifdef M_ARENA_MAX
  mallopt(M_ARENA_MAX, 1);  // malloc_trim cannot shrink the arena of a thread that loaded a model.
#endif
  inferry::Worker worker;
  while (true) {
    inferry::worker::Command command;
    absl::StatusOr<std::vector<inferry::UniqueFd>> fds = channel.Receive(command);
    if (!fds.ok()) return 0;
    absl::Status sent = channel.Send(worker.Handle(command, *std::move(fds)));
    if (absl::IsOutOfRange(sent)) {
      inferry::worker::Reply reply;
      reply.set_id(command.id());
      inferry::WriteStatus(sent, reply);
      sent = channel.Send(reply);
    }
    if (!sent.ok()) return 1;
  }
}
