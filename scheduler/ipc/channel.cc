#include "scheduler/ipc/channel.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <string>

#include "absl/strings/str_cat.h"

namespace inferry {
namespace {

struct alignas(cmsghdr) ControlBuffer {
  std::array<char, CMSG_SPACE(Channel::kMaxFds * sizeof(int))> bytes{};
};

}  // namespace

absl::StatusOr<std::pair<Channel, Channel>> Channel::CreatePair() {
  std::array<int, 2> fds{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds.data()) != 0)
    return ErrnoError("cannot create a socket pair");
  return std::pair(Channel(UniqueFd(fds[0])), Channel(UniqueFd(fds[1])));
}

absl::Status Channel::Send(const google::protobuf::MessageLite& message,
                           absl::Span<const int> fds) const {
  std::string bytes = message.SerializeAsString();
  if (bytes.size() > kMaxMessageBytes || fds.size() > kMaxFds) {
    return absl::OutOfRangeError(absl::StrCat("a control message has ", bytes.size(),
                                              " bytes; the limit is ", kMaxMessageBytes));
  }
  iovec data = {bytes.data(), bytes.size()};
  msghdr header = {.msg_iov = &data, .msg_iovlen = 1};
  ControlBuffer control;
  if (!fds.empty()) {
    header.msg_control = control.bytes.data();
    header.msg_controllen = CMSG_SPACE(fds.size() * sizeof(int));
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(fds.size() * sizeof(int));
    std::memcpy(CMSG_DATA(rights), fds.data(), fds.size() * sizeof(int));
  }
  if (TEMP_FAILURE_RETRY(sendmsg(fd(), &header, MSG_NOSIGNAL | MSG_DONTWAIT)) >= 0 ||
      errno == EPIPE || errno == ECONNRESET)
    return absl::OkStatus();
  return absl::UnavailableError(ErrnoError("cannot send a control message").message());
}

absl::StatusOr<std::vector<UniqueFd>> Channel::Receive(google::protobuf::MessageLite& message) {
  buffer_.resize(kMaxMessageBytes);
  iovec data = {buffer_.data(), buffer_.size()};
  ControlBuffer control;
  msghdr header = {.msg_iov = &data,
                   .msg_iovlen = 1,
                   .msg_control = control.bytes.data(),
                   .msg_controllen = control.bytes.size()};
  const auto receive = [&] { return TEMP_FAILURE_RETRY(recvmsg(fd(), &header, MSG_CMSG_CLOEXEC)); };
  ssize_t size = receive();
  // If the peer closed with messages unread, ECONNRESET comes once, before the messages it sent.
  if (size < 0 && errno == ECONNRESET) size = receive();
  if (size <= 0) return absl::UnavailableError("the other end of the channel has gone");

  std::vector<UniqueFd> fds;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header);
      rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    for (size_t at = 0; at < rights->cmsg_len - CMSG_LEN(0); at += sizeof(int)) {
      int received = -1;
      std::memcpy(&received, CMSG_DATA(rights) + at, sizeof(int));
      fds.emplace_back(received);
    }
  }
  if ((header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) != 0 ||
      !message.ParseFromArray(buffer_.data(), static_cast<int>(size))) {
    return absl::DataLossError("a control message is damaged");
  }
  return fds;
}

}  // namespace inferry
