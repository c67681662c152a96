#include "scheduler/ipc/command_reader.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <utility>

#include "engine/base/status_macros.h"

namespace inferry {

CommandReader::~CommandReader() {
  if (!thread_.joinable()) return;
  shutdown(channel_.fd(), SHUT_RD);
  thread_.join();
}

absl::StatusOr<CommandReader::Received> CommandReader::Next() {
  if (!thread_.joinable() && waiting_.empty()) return Receive();
  std::unique_lock lock(mutex_);
  is_awaited_ = true;
  arrived_.wait(lock, [&] { return !waiting_.empty(); });
  is_awaited_ = false;
  if (!waiting_.front().ok()) return waiting_.front().status();
  absl::StatusOr<Received> next = std::move(waiting_.front());
  waiting_.pop_front();
  return next;
}

std::optional<worker::Command> CommandReader::TakeIf(
    absl::FunctionRef<bool(const worker::Command&)> is_wanted) {
  const std::lock_guard lock(mutex_);
  pollfd watched = {channel_.fd(), POLLIN, 0};
  while (!thread_.joinable() && (waiting_.empty() || waiting_.back().ok()) &&
         poll(&watched, 1, 0) > 0)
    waiting_.push_back(Receive());
  const auto found = std::ranges::find_if(
      waiting_, [&](const auto& next) { return next.ok() && is_wanted(next->command); });
  if (found == waiting_.end()) return std::nullopt;
  worker::Command command = std::move((*found)->command);
  waiting_.erase(found);
  return command;
}

void CommandReader::MarkDone() {
  const std::lock_guard lock(mutex_);
  is_awaited_ = true;
}

void CommandReader::ReadAhead(std::function<void(const worker::Command&)> prepare) {
  thread_ = std::thread(&CommandReader::Loop, this, std::move(prepare));
}

absl::StatusOr<CommandReader::Received> CommandReader::Receive() {
  Received received;
  ASSIGN_OR_RETURN(received.fds, channel_.Receive(received.command));
  return received;
}

void CommandReader::Loop(const std::function<void(const worker::Command&)>& prepare) {
  for (bool is_open = true; is_open;) {
    absl::StatusOr<Received> received = Receive();
    is_open = received.ok();
    std::unique_lock lock(mutex_);
    if (is_open && !(is_awaited_ && waiting_.empty())) {
      lock.unlock();
      prepare(received->command);
      lock.lock();
    }
    waiting_.push_back(std::move(received));
    lock.unlock();
    arrived_.notify_one();
  }
}

}  // namespace inferry
