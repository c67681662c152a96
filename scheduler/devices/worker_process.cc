#include "scheduler/devices/worker_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>
#include <thread>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "engine/base/status_macros.h"
#include "engine/base/text.h"
#include "scheduler/ipc/messages.h"

namespace inferry {

namespace {

// Runs after fork in a multithreaded process, where only system calls are safe.
[[noreturn]] void BecomeWorker(char* program, int channel, pid_t parent) {
  // Die with the parent, even if a driver hangs.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(0);

  // Terminals and systemd signal every process of a service. Workers must survive that, to finish
  // the requests that the daemon has accepted.
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, AbandonSignal()}) sigaddset(&blocked, signal);
  sigprocmask(SIG_SETMASK, &blocked, nullptr);

  dup2(channel, kWorkerChannelFd);
  fcntl(kWorkerChannelFd, F_SETFD, 0);
  // Drivers print, and the parent's standard output may be JSON.
  dup2(STDERR_FILENO, STDOUT_FILENO);
  closefrom(kWorkerChannelFd + 1);
  const std::array<char*, 2> arguments = {program, nullptr};
  execv(program, arguments.data());
  _exit(127);
}

}  // namespace

std::filesystem::path DefaultWorkerProgram() {
  std::error_code ignored;
  const std::filesystem::path folder =
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  const std::filesystem::path beside = folder / "inferry-worker";
  return std::filesystem::exists(beside, ignored)
             ? beside
             : (folder / INFERRY_WORKER_FOLDER / "inferry-worker").lexically_normal();
}

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerProcess::Start(
    const std::filesystem::path& program) {
  std::string path = program.string();
  if (access(path.c_str(), X_OK) != 0)
    return ErrnoError(absl::StrCat("cannot start ", Quoted(path)));
  ASSIGN_OR_RETURN(auto ends, Channel::CreatePair());
  const pid_t parent = getpid();
  // Not posix_spawn, which would block this thread for as long as the child is stopped or stalls
  // before its exec.
  const pid_t pid = fork();
  if (pid < 0) return ErrnoError(absl::StrCat("cannot start ", Quoted(path)));
  if (pid == 0) BecomeWorker(path.data(), ends.second.fd(), parent);
  return absl::WrapUnique(new WorkerProcess(pid, std::move(ends.first)));
}

bool WorkerProcess::HasNews() const {
  pollfd watched = {fd(), POLLIN, 0};
  return poll(&watched, 1, 0) > 0;
}

absl::Status WorkerProcess::Send(worker::Command command, absl::Span<const int> fds) {
  command.set_id(unanswered_.emplace_back(++sent_));
  return channel_.Send(command, fds);
}

void WorkerProcess::AbandonCommand() const {
  sigqueue(pid_, AbandonSignal(), {.sival_int = static_cast<int>(unanswered_.front())});
}

absl::StatusOr<worker::Reply> WorkerProcess::Receive() {
  worker::Reply reply;
  const absl::Status status = channel_.Receive(reply).status();
  if (absl::IsUnavailable(status)) return absl::AbortedError(absl::StrCat("the worker ", End()));
  RETURN_IF_ERROR(status);
  const auto command = std::ranges::find(unanswered_, reply.id());
  if (command == unanswered_.end() || (command != unanswered_.begin()) != reply.has_overtaken())
    return absl::DataLossError("the worker answered a command that it was not given");
  if (!reply.is_progress()) unanswered_.erase(command);
  has_hung_build_ |= reply.has_hung_build();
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
