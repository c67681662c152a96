#include "scheduler/worker_process.h"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "engine/core/status_macros.h"
#include "engine/core/text.h"
#include "scheduler/ipc/messages.h"

namespace inferry {

std::filesystem::path DefaultWorkerProgram() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path() / "inferry-worker";
}

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerProcess::Start(
    const std::filesystem::path& program) {
  ASSIGN_OR_RETURN(auto ends, Channel::CreatePair());
  posix_spawn_file_actions_t actions;
  posix_spawnattr_t attributes;
  posix_spawn_file_actions_init(&actions);
  posix_spawnattr_init(&attributes);
  const absl::Cleanup destroy = [&] {
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
  };
  posix_spawn_file_actions_adddup2(&actions, ends.second.fd(), kWorkerChannelFd);
  // Drivers print, and the parent's standard output may be JSON.
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, kWorkerChannelFd + 1);

  // A terminal and systemd signal every process of a service. Workers must outlast that, to finish
  // what the daemon has accepted.
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&blocked, signal);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  std::string path = program.string();
  std::array<char*, 2> arguments = {path.data(), nullptr};
  pid_t pid = 0;
  errno = posix_spawn(&pid, path.c_str(), &actions, &attributes, arguments.data(), environ);
  if (errno != 0) return ErrnoError(absl::StrCat("cannot start ", Quoted(path)));
  return absl::WrapUnique(new WorkerProcess(pid, std::move(ends.first)));
}

absl::Status WorkerProcess::Send(worker::Command command, absl::Span<const int> fds) {
  command.set_id(++sent_);
  return channel_.Send(command, fds);
}

absl::StatusOr<worker::Reply> WorkerProcess::Receive() {
  worker::Reply reply;
  const absl::Status status = channel_.Receive(reply).status();
  if (absl::IsUnavailable(status)) return absl::AbortedError(absl::StrCat("the worker ", End()));
  RETURN_IF_ERROR(status);
  if (answered_ == sent_ || reply.id() != ++answered_)
    return absl::DataLossError("the worker answered a command that it was not given");
  return reply;
}

absl::StatusOr<worker::Reply> WorkerProcess::Call(worker::Command command,
                                                  absl::Span<const int> fds, Duration limit,
                                                  int cancel_fd) {
  RETURN_IF_ERROR(Send(std::move(command), fds));
  std::array<pollfd, 2> watched = {{{fd(), POLLIN, 0}, {cancel_fd, POLLIN, 0}}};
  const auto limit_ms =
      static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(limit).count());
  if (TEMP_FAILURE_RETRY(poll(watched.data(), watched.size(), limit_ms)) <= 0) {
    return absl::DeadlineExceededError(
        absl::StrCat("the worker did not answer within ", Seconds(limit), " s"));
  }
  if (watched[1].revents != 0) return absl::CancelledError("the server is shutting down");
  ASSIGN_OR_RETURN(worker::Reply reply, Receive());
  RETURN_IF_ERROR(ReadStatus(reply));
  return reply;
}

const std::string& WorkerProcess::End(Duration patience) {
  if (!ending_.empty()) return ending_;
  kill(pid_, SIGKILL);
  const TimePoint deadline = Clock::now() + patience;
  int status = 0;
  while (waitpid(pid_, &status, WNOHANG) == 0) {
    if (Clock::now() > deadline) {
      std::thread([pid = pid_] { TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0)); }).detach();
      return ending_ = "is stuck in ending";
    }
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  was_killed_ = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
  ending_ = WIFSIGNALED(status) ? absl::StrCat("ended with signal ", WTERMSIG(status), " (",
                                               strsignal(WTERMSIG(status)), ")")
                                : absl::StrCat("exited with status ", WEXITSTATUS(status));
  return ending_;
}

}  // namespace inferry
